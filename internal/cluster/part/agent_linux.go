package part

import (
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/agent"
	"github.com/coracle/coracle/internal/agent/node"
	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/agent/server"
	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/agent/volume"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/label"
	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/network/podlink"
	"github.com/coracle/coracle/internal/runtime/container"
	"github.com/coracle/coracle/internal/runtime/image/registry"
	"github.com/coracle/coracle/internal/version"
)

// realNode is a node that runs real containers, while its agent's process is put together.
type realNode struct {
	site

	client  kubernetes.Interface
	runtime *container.Runtime
	images  *registry.Service
	limiter settings.Limiter
	files   *volume.Store
}

// runAgent runs a node's pods, Services and DNS. When shutdown is closed it
// stops the pods and returns. When ctx ends it leaves them running.
func runAgent(ctx context.Context, at site, shutdown <-chan struct{}) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	n, err := openNode(ctx, at)
	if err != nil {
		return err
	}
	network, err := at.network()
	if err != nil {
		return err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: n.client.CoreV1().Events("")})
	pods, nodes := n.informers()
	recorder := events.NewRecorder(scheme.Scheme, v1.EventSource{Component: agent.Component, Host: at.Name})
	resources, err := n.resources(ctx, recorder)
	if err != nil {
		return err
	}
	config, err := n.agentConfig(ctx, resources)
	if err != nil {
		return err
	}
	config.Events = recorder
	config.Services = network.Services()
	a := agent.New(config)
	for _, damage := range n.runtime.Damage() {
		a.NodeEvent(v1.EventTypeWarning, "RuntimeRecordDamaged",
			fmt.Sprintf("%v; its containers were removed, and start again as their pod's restart policy says", damage))
	}
	ready, err := agent.Feed(pods, nodes, func(string) *agent.Agent { return a })
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, informer := range []cache.SharedInformer{pods, nodes} {
		group.Go(func() error { informer.RunWithContext(ctx); return nil })
	}
	group.Go(func() error { return n.runtime.Run(ctx) })
	group.Go(func() error { return resources.run(ctx, a, nodes) })
	group.Go(func() error { return network.Run(ctx) })
	group.Go(func() error { return n.serve(ctx, a, resources) })
	group.Go(func() error { return a.Run(ctx, append(ready, network.Ready())...) })
	select {
	case <-shutdown:
		a.Shutdown(ctx)
		stop()
	case <-ctx.Done():
	}
	return group.Wait()
}

func openNode(ctx context.Context, at site) (n *realNode, err error) {
	n = &realNode{site: at, limiter: settings.NewLimiter()}
	config := rest.CopyConfig(at.api)
	config.UserAgent = agent.Component + "/" + version.Kubernetes
	config.Wrap(n.limiter.Wrap)
	if n.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("make the agent's client: %w", err)
	}
	n.images = registry.NewService(at.store, at.pullDir)
	links, err := podlink.Open(at.pods, at.mtu)
	if err != nil {
		return nil, err
	}
	if n.runtime, err = container.Open(ctx, container.Config{Dir: n.dir, Images: at.store, Network: links, WholeMachine: at.root == "/"}); err != nil {
		return nil, err
	}
	n.files, err = volume.Open(volume.Config{
		Disk: n.dir.Agent(), Memory: filepath.Join(n.dir.Run(), "agent"), Root: at.root, Aliases: at.aliases, Client: n.client,
	})
	return n, err
}

func (n *realNode) informers() (pods, nodes cache.SharedIndexInformer) {
	where := func(field string) func(*metav1.ListOptions) {
		return func(options *metav1.ListOptions) {
			options.FieldSelector = fields.OneTermEqualSelector(field, n.Name).String()
		}
	}
	pods = coreinformers.NewFilteredPodInformer(n.client, metav1.NamespaceAll, 0, nil, where("spec.nodeName"))
	nodes = coreinformers.NewFilteredNodeInformer(n.client, 0, nil, where("metadata.name"))
	for _, informer := range []cache.SharedInformer{pods, nodes} {
		// This only fails on an informer that is running.
		_ = informer.SetTransform(controller.DropManagedFields)
	}
	return pods, nodes
}

func (n *realNode) agentConfig(ctx context.Context, resources *resources) (agent.Config, error) {
	description, err := n.describe(ctx)
	release := utilversion.MustParse(version.Kubernetes)
	return agent.Config{
		Client: n.client, TimeScale: n.timeScale, Description: description,
		Runtime: n.runtime, Images: n.images, Files: n.files,
		Checker: probe.Prober{Runtime: n.runtime, UserAgent: fmt.Sprintf("kube-probe/%d.%d", release.Major(), release.Minor())},
		Health:  resources.health, Settings: resources.podSettings,
		Shortfalls: agent.Shortfalls{Unenforced: n.runtime.Unenforced(), OneID: rootless.Users.Highest() == 0},
	}, err
}

func (n *realNode) describe(ctx context.Context) (node.Description, error) {
	engine, err := n.runtime.Version(ctx, "")
	if err != nil {
		return node.Description{}, err
	}
	description := node.Description{
		Name: n.Name, Labels: n.Labels, Taints: label.Taints(n.Taints), Port: server.Port,
		Address: n.address.String(), PodCIDR: n.pods.String(),
	}
	description.Info, err = node.SystemInfo(string(n.dir), n.dir.Run(), engine.RuntimeName+"://"+engine.RuntimeVersion)
	return description, err
}
