package publish

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/network/catalog"
)

// reclaimPeriod is how often a port that was taken is tried again.
const reclaimPeriod = 5 * time.Second

// mappingsKey stands for all the port mappings.
var mappingsKey = controller.Key{}

// Config is what a publisher works with.
type Config struct {
	// Fabric is the network namespace in which cluster IPs and nodes answer.
	Fabric  *os.File
	Catalog *catalog.Catalog
	Events  record.EventRecorder
	// RunDir is where the list of published ports is kept.
	RunDir   string
	Mappings []Mapping
}

// Publisher keeps a listener for each port that the user's machine should reach.
type Publisher struct {
	config  Config
	loop    *controller.Loop
	saver   *controller.Loop // apart, so that no port waits for the disk
	serving sync.WaitGroup

	mu        sync.Mutex
	mappings  []Mapping
	listeners map[controller.Key]map[want]listener
}

// New makes a publisher. Call it before the catalog runs.
func New(config Config) *Publisher {
	p := &Publisher{config: config, mappings: config.Mappings, listeners: map[controller.Key]map[want]listener{}}
	p.loop = controller.NewLoop("publisher", 1, p.sync)
	p.saver = controller.NewLoop("published-ports", 1, p.save)
	// The mappings go first, because the user chose their ports.
	p.loop.Add(mappingsKey)
	config.Catalog.WatchServices(p.loop)
	p.saver.Add(controller.Key{}) // an earlier process may have left a list
	return p
}

// SetMappings replaces the port mappings.
func (p *Publisher) SetMappings(mappings []Mapping) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Equal(p.mappings, mappings) {
		return
	}
	p.mappings = mappings
	p.loop.Add(mappingsKey)
	for key := range p.listeners {
		p.loop.Add(key)
	}
}

// Run publishes ports until ctx ends.
func (p *Publisher) Run(ctx context.Context) error {
	defer p.serving.Wait()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.loop.Run(ctx) })
	group.Go(func() error { return p.saver.Run(ctx) })
	return group.Wait()
}

func (p *Publisher) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	service := p.config.Catalog.Service(key)
	wants := serviceWants(service, p.mappings)
	if key == mappingsKey {
		wants = mappingWants(p.mappings)
	}
	kept := map[want]listener{}
	for w, l := range p.listeners[key] {
		if slices.Contains(wants, w) {
			kept[w] = l
			continue
		}
		l.close()
		p.saver.Add(controller.Key{})
	}
	var retryAt time.Time
	for _, w := range wants {
		l, known := kept[w]
		if !known {
			l = open(w)
		}
		if !known || l.reclaim(w) {
			kept[w] = l
			p.serving.Go(func() { l.serve(ctx, p.config.Fabric, w) })
			p.report(service, l.Port)
			p.saver.Add(controller.Key{})
		}
		if l.displaced {
			retryAt = time.Now().Add(reclaimPeriod)
		}
	}
	if p.listeners[key] = kept; len(kept) == 0 {
		delete(p.listeners, key)
	}
	return retryAt, nil
}

// report tells of a port's problem on its Service, or on its node if service is nil.
func (p *Publisher) report(service *corev1.Service, port Port) {
	if port.Problem == "" {
		return
	}
	var about runtime.Object = service
	if service == nil {
		about = &corev1.ObjectReference{Kind: "Node", Name: port.Target, UID: types.UID(port.Target)}
	}
	outcome := "is published at " + port.URL + " instead"
	if port.URL == "" {
		outcome = "is not published"
	}
	p.config.Events.Eventf(about, corev1.EventTypeWarning, "HostPortUnavailable", "%s, so port %d %s", port.Problem, port.TargetPort, outcome)
}

func (p *Publisher) save(context.Context, controller.Key) (time.Time, error) {
	var ports []Port
	p.mu.Lock()
	for _, listeners := range p.listeners {
		for _, l := range listeners {
			ports = append(ports, l.Port)
		}
	}
	p.mu.Unlock()
	slices.SortFunc(ports, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.TargetPort, b.TargetPort),
			cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Protocol, b.Protocol), a.Address.Compare(b.Address))
	})
	return time.Time{}, write(p.config.RunDir, ports)
}
