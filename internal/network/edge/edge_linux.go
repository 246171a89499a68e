// Package edge joins a local cluster's fabric to the user's network. It runs in
// the one process that can open sockets in both.
package edge

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/catalog"
	"github.com/coracle/coracle/internal/network/clusterdns"
	"github.com/coracle/coracle/internal/network/egress"
	"github.com/coracle/coracle/internal/network/proxy"
	"github.com/coracle/coracle/internal/network/publish"
)

// Config describes the cluster.
type Config struct {
	Fabric *os.File
	Plan   addressing.Plan
	// Client may list and watch Services and EndpointSlices, and write events.
	Client kubernetes.Interface
	// Offline carries nothing out.
	Offline  bool
	RunDir   string
	Mappings []publish.Mapping
}

// Resolver is where the edge answers for names that are not the cluster's.
func Resolver(plan addressing.Plan) netip.AddrPort { return netip.AddrPortFrom(plan.Gateway(), 53) }

// Edge is the way in, the way out, and the fabric's own Service proxy, through
// which the control plane and published ports reach Services whichever nodes are up.
type Edge struct {
	config    Config
	catalog   *catalog.Catalog
	events    record.EventBroadcaster
	recorder  record.EventRecorder
	proxy     *proxy.Proxy
	publisher *publish.Publisher
}

// New makes an edge, which must then be run.
func New(config Config) (*Edge, error) {
	services, err := catalog.New(config.Client)
	if err != nil {
		return nil, err
	}
	events := record.NewBroadcaster()
	recorder := events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "coracle-host"})
	return &Edge{
		config:   config,
		catalog:  services,
		events:   events,
		recorder: recorder,
		proxy:    proxy.New(proxy.Config{NS: config.Fabric, Services: config.Plan.Services, DNS: config.Plan.DNS()}, services),
		publisher: publish.New(publish.Config{
			Fabric: config.Fabric, Catalog: services, RunDir: config.RunDir, Mappings: config.Mappings,
			Events: recorder,
		}),
	}, nil
}

// SetMappings replaces the port mappings.
func (e *Edge) SetMappings(mappings []publish.Mapping) { e.publisher.SetMappings(mappings) }

// Run works until ctx ends.
func (e *Edge) Run(ctx context.Context) error {
	defer e.events.Shutdown()
	e.events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: e.config.Client.CoreV1().Events("")})
	group, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{e.catalog.Run, e.proxy.Run, e.publisher.Run, e.resolve, e.carryOut} {
		group.Go(func() error { return run(ctx) })
	}
	return group.Wait()
}

func (e *Edge) resolve(ctx context.Context) error {
	var server *clusterdns.Server
	err := netns.Do(e.config.Fabric, func() (err error) {
		server, err = clusterdns.Listen(Resolver(e.config.Plan))
		return err
	})
	if err != nil {
		return err
	}
	if e.config.Offline {
		return server.Run(ctx, clusterdns.Offline)
	}
	return server.Run(ctx, clusterdns.System("/etc/resolv.conf"))
}

func (e *Edge) carryOut(ctx context.Context) error {
	if e.config.Offline {
		return egress.Seal(e.config.Fabric, e.config.Plan)
	}
	err := egress.Run(ctx, egress.Config{Fabric: e.config.Fabric, Plan: e.config.Plan, Dial: new(net.Dialer).DialContext})
	if err == nil {
		return nil
	}
	// Most of what people practise needs no way out, so the cluster carries on without one.
	if sealErr := egress.Seal(e.config.Fabric, e.config.Plan); sealErr != nil {
		return errors.Join(err, sealErr)
	}
	klog.FromContext(ctx).Error(err, "Pods cannot reach anything outside the cluster")
	e.recorder.Eventf(&corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: "default"},
		corev1.EventTypeWarning, "NoOutboundNetwork", "Pods cannot reach anything outside the cluster: %v", err)
	return nil
}
