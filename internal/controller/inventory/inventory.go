// Package inventory watches the objects of every kind, custom resources included,
// for the controllers that work across kinds. A built-in kind is watched only once
// it holds an object, and then through the control plane's shared informer.
package inventory

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/controller"
)

// Discovery trails a changed definition by an unknown time, so it is read
// again after delays that grow from firstLook to lastLook.
const (
	firstLook = 25 * time.Millisecond
	lastLook  = 30 * time.Second
)

// The two jobs of the inventory's loop.
var (
	rediscover = controller.Key{Name: "discovery"}
	rewatch    = controller.Key{Name: "watches"}
)

// Handler is told of a change. For a new object old is nil; for a deleted one cur is.
type Handler func(r Resource, old, cur metav1.Object)

// Inventory is a controller that keeps the watches, and a view of what they hold.
type Inventory struct {
	loop      *controller.Loop
	discovery *discovery.DiscoveryClient
	metadata  metadata.Interface
	shared    informers.SharedInformerFactory
	usage     controller.Usage
	handlers  []Handler
	running   sync.WaitGroup
	// nextLook is the delay before discovery is read again, or zero.
	nextLook atomic.Int64

	mu      sync.RWMutex
	catalog map[schema.GroupKind]Resource
	watches map[schema.GroupResource]*watch
}

// New makes an inventory. Subscribe to it before Run.
func New(env controller.Env) (*Inventory, error) {
	inv := &Inventory{shared: env.Informers, usage: env.Usage, watches: map[schema.GroupResource]*watch{}}
	var err error
	if inv.discovery, err = discovery.NewDiscoveryClientForConfig(env.Config); err != nil {
		return nil, fmt.Errorf("make a discovery client: %w", err)
	}
	if inv.metadata, err = metadata.NewForConfig(env.Config); err != nil {
		return nil, fmt.Errorf("make a metadata client: %w", err)
	}
	inv.loop = controller.NewLoop("inventory", 1, inv.sync)
	inv.loop.Add(rediscover)
	if inv.usage != nil {
		inv.usage.OnFirstUse(func() { inv.loop.Add(rewatch) })
	}
	return inv, nil
}

// Subscribe calls handler for every object that exists, and for each change from then on.
func (inv *Inventory) Subscribe(handler Handler) { inv.handlers = append(inv.handlers, handler) }

// Run keeps the watches until ctx ends.
func (inv *Inventory) Run(ctx context.Context) error {
	defer inv.running.Wait()
	return inv.loop.Run(ctx)
}

func (inv *Inventory) sync(ctx context.Context, key controller.Key) (wakeAt time.Time, err error) {
	if key == rediscover {
		if wakeAt, err = inv.refreshCatalog(ctx); err != nil {
			return time.Time{}, err
		}
	}
	return wakeAt, inv.refreshWatches(ctx)
}

func (inv *Inventory) refreshCatalog(ctx context.Context) (again time.Time, err error) {
	resources, err := inv.Discover(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return time.Time{}, fmt.Errorf("discover resources: %w", err)
	}
	catalog := make(map[schema.GroupKind]Resource, len(resources))
	for _, r := range resources {
		catalog[r.GroupKind()] = r
	}
	inv.mu.Lock()
	for kind, r := range inv.catalog {
		if _, silent := failed[r.GroupVersion()]; silent {
			catalog[kind] = r
		}
	}
	inv.catalog = catalog
	inv.mu.Unlock()

	delay := time.Duration(inv.nextLook.Load())
	next := 4 * delay
	if next > lastLook {
		next = 0
	}
	inv.nextLook.CompareAndSwap(int64(delay), int64(next))
	switch {
	case delay > 0:
		return time.Now().Add(delay), nil
	case partial:
		klog.FromContext(ctx).V(1).Info("Some API groups did not answer discovery", "err", err)
		return time.Now().Add(lastLook), nil
	}
	return time.Time{}, nil
}

// definitionsChanged has discovery read again, now and a few times later.
func (inv *Inventory) definitionsChanged() {
	inv.nextLook.Store(int64(firstLook))
	inv.loop.Add(rediscover)
}

// defines reports whether an object adds resources to the API. The APIServices that the server keeps for its own groups add none.
func defines(r Resource, obj metav1.Object) bool {
	if r.Group == "apiregistration.k8s.io" {
		return obj.GetLabels()["kube-aggregator.kubernetes.io/automanaged"] == ""
	}
	return r.Group == "apiextensions.k8s.io"
}
