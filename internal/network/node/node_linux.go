// Package node gives a node's pods their Services and DNS. It runs in the
// node's network namespace, and knows nothing of how nodes reach each other.
package node

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/catalog"
	"github.com/coracle/coracle/internal/network/clusterdns"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/network/proxy"
)

// Config describes a node.
type Config struct {
	// Client may list and watch Services, EndpointSlices and Nodes.
	Client  kubernetes.Interface
	Plan    addressing.Plan
	Name    string
	Address netip.Addr
	Pods    netip.Prefix
	// OtherNames resolves the names that are not the cluster's.
	OtherNames clusterdns.Resolver
}

// Network is a node's Service proxy and DNS server.
type Network struct {
	config  Config
	catalog *catalog.Catalog
	proxy   *proxy.Proxy
	self    cache.SharedIndexInformer
	dns     *clusterdns.Server
}

// New opens the DNS sockets, so that a pod's query waits for Run and is not refused.
func New(config Config) (*Network, error) {
	services, err := catalog.New(config.Client)
	if err != nil {
		return nil, err
	}
	n := &Network{config: config, catalog: services}
	n.proxy = proxy.New(proxy.Config{
		Node: config.Name, Address: config.Address, Pods: config.Pods, Services: config.Plan.Services, DNS: config.Plan.DNS(),
	}, services)
	if err := n.watchZone(); err != nil {
		return nil, err
	}
	if _, err := iface.Up("lo", config.Plan.DNS()); err != nil {
		return nil, err
	}
	if n.dns, err = clusterdns.Listen(netip.AddrPortFrom(config.Plan.DNS(), 53)); err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Network) watchZone() error {
	n.self = coreinformers.NewFilteredNodeInformer(n.config.Client, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, n.config.Name).String()
	})
	changed := func(obj any) { n.proxy.SetZone(obj.(*corev1.Node).Labels[corev1.LabelTopologyZone]) }
	_, err := n.self.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, cur any) { changed(cur) }})
	if err != nil {
		return fmt.Errorf("watch node %s: %w", n.config.Name, err)
	}
	return nil
}

// Ready is closed once Services and DNS work on the node.
func (n *Network) Ready() <-chan struct{} { return n.proxy.Ready() }

// Services lists all Services, once Ready is closed.
func (n *Network) Services() listers.ServiceLister { return n.catalog.Lister() }

// Run keeps them working until ctx ends. Services go on working after that.
func (n *Network) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.catalog.Run(ctx) })
	group.Go(func() error { return n.proxy.Run(ctx) })
	group.Go(func() error {
		n.self.RunWithContext(ctx)
		return nil
	})
	group.Go(func() error {
		n.catalog.Await(ctx) // an empty catalog would deny that Services exist
		return n.dns.Run(ctx, clusterdns.Cluster(n.catalog, n.config.Plan, n.config.OtherNames))
	})
	return group.Wait()
}
