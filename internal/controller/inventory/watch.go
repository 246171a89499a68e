package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
)

const linger = 5 * time.Second

// Item is an object and the resource that it belongs to.
type Item struct {
	Resource Resource
	metav1.Object
}

type watch struct {
	resource Resource
	informer cache.SharedIndexInformer
	// stop is nil for a shared informer, whose resource is built in and never goes away.
	stop context.CancelFunc
}

// refreshWatches is the only writer of inv.watches.
func (inv *Inventory) refreshWatches(ctx context.Context) error {
	wanted := inv.collectable()
	for name, w := range inv.watches {
		served := slices.ContainsFunc(wanted, func(r Resource) bool { return r.GroupVersionResource == w.resource.GroupVersionResource })
		if !served && w.stop != nil {
			inv.drop(ctx, name, w)
		}
	}
	var errs []error
	for _, r := range wanted {
		if inv.watches[r.GroupResource()] != nil {
			continue
		}
		if err := inv.add(ctx, r); err != nil {
			errs = append(errs, fmt.Errorf("watch %s: %w", r.GroupResource(), err))
		}
	}
	inv.shared.StartWithContext(ctx)
	return errors.Join(errs...)
}

func (inv *Inventory) add(ctx context.Context, r Resource) error {
	w := &watch{resource: r}
	if shared, err := inv.shared.ForResource(r.GroupVersionResource); err == nil {
		w.informer = shared.Informer()
	} else {
		w.informer = metadatainformer.NewFilteredMetadataInformer(inv.metadata, r.GroupVersionResource, metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer()
		ctx, w.stop = context.WithCancel(ctx)
		inv.running.Go(func() { w.informer.RunWithContext(ctx) })
	}
	if err := owned.Index(w.informer); err != nil {
		return err
	}
	inv.mu.Lock()
	inv.watches[r.GroupResource()] = w
	inv.mu.Unlock()
	_, err := w.informer.AddEventHandler(controller.Changes(func(old, cur metav1.Object) {
		if defines(r, cmp.Or(cur, old)) {
			inv.definitionsChanged()
		}
		for _, handler := range inv.handlers {
			handler(r, old, cur)
		}
	}))
	return err
}

// drop forgets a watch, but lets it run on for a moment to report the deletions that came with its definition's.
func (inv *Inventory) drop(ctx context.Context, name schema.GroupResource, w *watch) {
	inv.running.Go(func() {
		defer w.stop()
		select {
		case <-ctx.Done():
		case <-time.After(linger):
		}
	})
	inv.mu.Lock()
	delete(inv.watches, name)
	inv.mu.Unlock()
}

func (inv *Inventory) watchOf(name schema.GroupResource) *watch {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.watches[name]
}

// Get returns an object from the cache.
func (inv *Inventory) Get(resource schema.GroupResource, key controller.Key) (Item, bool) {
	w := inv.watchOf(resource)
	if w == nil {
		return Item{}, false
	}
	if !w.resource.Namespaced {
		key.Namespace = ""
	}
	obj, found := owned.Cached[metav1.Object](w.informer, key)
	return Item{w.resource, obj}, found
}

// Dependents returns the cached objects that name owner in an owner reference.
func (inv *Inventory) Dependents(owner metav1.Object) []Item {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	var items []Item
	for _, w := range inv.watches {
		items = append(items, w.dependents(owner)...)
	}
	return items
}

func (w *watch) dependents(owner metav1.Object) []Item {
	var items []Item
	for _, obj := range owned.Dependents[metav1.Object](w.informer, owner.GetUID()) {
		// An owner in a namespace can own nothing outside it.
		if owner.GetNamespace() == "" || owner.GetNamespace() == obj.GetNamespace() {
			items = append(items, Item{w.resource, obj})
		}
	}
	return items
}

// AllDependents is Dependents for a decision that cannot be taken back. It asks the API server
// about each resource whose cache is not yet filled or, with distrustCache, about all of them.
func (inv *Inventory) AllDependents(ctx context.Context, owner metav1.Object, distrustCache bool) []Item {
	var items []Item
	for _, r := range inv.collectable() {
		if owner.GetNamespace() != "" && !r.Namespaced {
			continue
		}
		w := inv.watchOf(r.GroupResource())
		if distrustCache || w == nil || !w.informer.HasSynced() {
			live, err := inv.listDependents(ctx, r, owner)
			if err == nil {
				items = append(items, live...)
				continue
			}
			// One broken resource must not hold up every deletion in the cluster.
			klog.FromContext(ctx).Error(err, "Using the cache for a resource that cannot be listed", "resource", r.GroupResource())
		}
		if w != nil {
			items = append(items, w.dependents(owner)...)
		}
	}
	return items
}

func (inv *Inventory) listDependents(ctx context.Context, r Resource, owner metav1.Object) ([]Item, error) {
	list, err := inv.Client(r, owner.GetNamespace()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var items []Item
	for i := range list.Items {
		obj := &list.Items[i]
		if slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }) {
			items = append(items, Item{r, obj})
		}
	}
	return items, nil
}
