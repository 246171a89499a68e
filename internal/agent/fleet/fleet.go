// Package fleet runs simulated nodes: many agents in one process, on one client
// and one watch of the pods. It needs neither root nor Linux.
package fleet

import (
	"context"
	"maps"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/agent"
	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/alike"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/events"
	"github.com/coracle/coracle/internal/timescale"
)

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
	events      *events.Writer
	turns       *semaphore.Weighted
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
	api.Wrap(newThrottle)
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
		Config: config, client: client, members: map[string]*member{}, turns: semaphore.NewWeighted(mostPods),
		events: events.NewWriter(ctx, client.CoreV1()),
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
	replicas := alike.NewPods()
	shrink := func(obj any) (any, error) {
		obj, err := controller.DropManagedFields(obj)
		if pod, ok := obj.(*v1.Pod); ok {
			replicas.Share(pod)
		}
		return obj, err
	}
	for informer, handler := range map[cache.SharedInformer]cache.ResourceEventHandler{
		f.pods: controller.Changes(f.podChanged), f.nodes: controller.Changes(f.nodeChanged),
	} {
		if err := informer.SetTransform(shrink); err != nil {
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
