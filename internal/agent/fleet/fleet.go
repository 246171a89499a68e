// Package fleet runs simulated nodes: many agents in one process, on one client
// and one watch of the pods. It needs neither root nor Linux.
package fleet

import (
	"context"
	"maps"
	"net/http"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/agent"
	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/timescale"
)

// maxWrites bounds the writes in flight. Thousands of nodes that start at once
// would otherwise be turned away, and each told to wait a second.
const maxWrites = 64

// Config is what a fleet runs on.
type Config struct {
	// API must be allowed to act for every node.
	API       *rest.Config
	Nodes     []Node
	TimeScale timescale.Scale
	OpenShift bool
}

type fleet struct {
	Config
	client      kubernetes.Interface
	events      record.EventBroadcaster
	source      *settings.Source
	pods, nodes cache.SharedIndexInformer
	podLister   listers.PodLister
	members     map[string]*member
	fed         []<-chan struct{}
}

// Run runs the nodes until ctx ends. To the cluster that is a power cut.
func Run(ctx context.Context, config Config) error {
	f, err := prepare(ctx, config)
	if err != nil {
		return err
	}
	return f.run(ctx)
}

// prepare does no I/O. Its result must be run.
func prepare(ctx context.Context, config Config) (*fleet, error) {
	api := rest.CopyConfig(config.API)
	api.Wrap(func(next http.RoundTripper) http.RoundTripper { return throttle{next, make(chan struct{}, maxWrites)} })
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return nil, err
	}
	f := newFleet(ctx, config, client)
	if f.fed, err = f.connect(); err != nil {
		f.events.Shutdown()
		return nil, err
	}
	return f, nil
}

// run returns when ctx ends, or when every node has been switched off.
func (f *fleet) run(ctx context.Context) error {
	defer f.events.Shutdown()
	f.events.StartRecordingToSink(&typed.EventSinkImpl{Interface: f.client.CoreV1().Events(metav1.NamespaceAll)})
	ctx, end := context.WithCancel(ctx)
	defer end()
	group, ctx := errgroup.WithContext(ctx)
	for _, informer := range []cache.SharedInformer{f.pods, f.nodes} {
		group.Go(func() error {
			informer.RunWithContext(ctx)
			return nil
		})
	}
	group.Go(func() error { return f.source.Run(ctx, f.refreshSettings) })
	for _, m := range f.members {
		group.Go(func() error { return m.run(ctx, f.fed) })
	}
	for _, m := range f.members {
		<-m.over
	}
	end()
	return group.Wait()
}

func newFleet(ctx context.Context, config Config, client kubernetes.Interface) *fleet {
	pods := "spec.nodeName!="
	if len(config.Nodes) == 1 {
		pods = "spec.nodeName=" + config.Nodes[0].Name
	}
	f := &fleet{
		Config: config, client: client, members: map[string]*member{},
		events: record.NewBroadcaster(record.WithContext(ctx)),
		source: settings.NewSource(client, config.OpenShift),
		nodes:  informers.NewNodeInformer(client, 0, nil),
		pods: informers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, nil,
			func(options *metav1.ListOptions) { options.FieldSelector = pods }),
	}
	f.podLister = listers.NewPodLister(f.pods.GetIndexer())
	return f
}

// connect makes the nodes, and has the informers feed their agents, runtimes and settings.
func (f *fleet) connect() (fed []<-chan struct{}, err error) {
	for _, node := range f.Nodes {
		if f.members[node.Name], err = f.newMember(node); err != nil {
			return nil, err
		}
	}
	for informer, handler := range map[cache.SharedInformer]cache.ResourceEventHandler{
		f.pods: controller.Changes(f.podChanged), f.nodes: controller.Changes(f.nodeChanged),
	} {
		if err := informer.SetTransform(controller.DropManagedFields); err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, err
		}
	}
	return agent.Feed(f.pods, f.nodes, func(name string) *agent.Agent {
		if m := f.members[name]; m.on() {
			return m.agent
		}
		return nil
	})
}

func (f *fleet) podChanged(old, pod *v1.Pod) {
	if old == nil || pod == nil || maps.Equal(old.Annotations, pod.Annotations) {
		return
	}
	if m := f.members[pod.Spec.NodeName]; m.on() {
		if err := m.runtime.PodChanged(pod); err != nil {
			m.agent.Events.Event(pod, v1.EventTypeWarning, "BadAnnotation", err.Error())
		}
	}
}

func (f *fleet) nodeChanged(_, node *v1.Node) {
	if node != nil && f.members[node.Name].on() {
		f.members[node.Name].settings.Follow(node)
	}
}

func (f *fleet) refreshSettings() {
	for _, m := range f.members {
		if m.on() {
			m.settings.Refresh()
		}
	}
}

// throttle holds back writes beyond the size of slots.
type throttle struct {
	next  http.RoundTripper
	slots chan struct{}
}

func (t throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		select {
		case t.slots <- struct{}{}:
			defer func() { <-t.slots }()
		case <-request.Context().Done(): // next refuses it, and closes its body
		}
	}
	return t.next.RoundTrip(request)
}
