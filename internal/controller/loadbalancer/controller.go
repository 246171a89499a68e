// Package loadbalancer gives each LoadBalancer Service an address of its own on
// the user's loopback, where the host process then publishes its ports.
package loadbalancer

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
)

// Pool is a cluster's load balancer addresses. It is spelled from the port of
// the cluster's API, which no other cluster running on the machine can have.
func Pool(apiPort uint16) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{127, max(byte(apiPort>>8), 1), byte(apiPort), 0}), 24)
}

// balancer has one worker, which owns the maps.
type balancer struct {
	client    kubernetes.Interface
	services  corelisters.ServiceLister
	byAddress controller.Index[*corev1.Service]
	events    record.EventRecorder
	loop      *controller.Loop
	pool      netip.Prefix
	// given has the addresses that this process handed out, which the cache may not show yet.
	given   map[netip.Addr]controller.Key
	waiting map[controller.Key]bool
}

// New makes the controller.
func New(env controller.Env, pool netip.Prefix) *controller.Loop {
	services := env.Informers.Core().V1().Services()
	b := &balancer{
		client: env.Client, services: services.Lister(), events: env.Recorder("service-controller"), pool: pool,
		given: map[netip.Addr]controller.Key{}, waiting: map[controller.Key]bool{},
	}
	b.loop = controller.NewLoop("load-balancer", 1, b.sync)
	b.byAddress = controller.NewIndex(b.loop, services.Informer(), "ingress", func(service *corev1.Service) []string {
		if addr := current(service); addr.IsValid() {
			return []string{addr.String()}
		}
		return nil
	})
	controller.WatchKeys(b.loop, services.Informer())
	return b.loop
}

func current(service *corev1.Service) netip.Addr {
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		addr, _ := netip.ParseAddr(ingress[0].IP) // not valid for a host name
		return addr
	}
	return netip.Addr{}
}

// ours leaves a Service to any other load balancer that it names, or that has served it.
func ours(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil &&
		(len(service.Status.LoadBalancer.Ingress) == 0 || current(service).IsLoopback())
}

func (b *balancer) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	delete(b.waiting, key)
	service, err := b.services.Services(key.Namespace).Get(key.Name)
	if err != nil || !ours(service) {
		b.release(key)
		return time.Time{}, nil
	}
	addr, ok := b.choose(key, service)
	if !ok {
		b.waiting[key] = true
		b.events.Eventf(service, corev1.EventTypeWarning, "SyncLoadBalancerFailed",
			"Error syncing load balancer: every address in %s is in use; delete a LoadBalancer Service, or use this one's node ports", b.pool)
		return time.Time{}, nil
	}
	if addr == current(service) {
		return time.Time{}, nil
	}
	return time.Time{}, b.assign(ctx, service, addr)
}

func (b *balancer) release(key controller.Key) {
	maps.DeleteFunc(b.given, func(_ netip.Addr, holder controller.Key) bool { return holder == key })
	for key := range b.waiting {
		b.loop.Add(key)
	}
}

// choose prefers the address that the Service asks for, then the one it has, then the lowest free one.
func (b *balancer) choose(key controller.Key, service *corev1.Service) (netip.Addr, bool) {
	if asked, err := netip.ParseAddr(service.Spec.LoadBalancerIP); err == nil && asked.Is4() && asked.IsLoopback() {
		return asked, true
	}
	if b.pool.Contains(current(service)) {
		return current(service), true
	}
	for addr := b.pool.Addr().Next(); b.pool.Contains(addr.Next()); addr = addr.Next() {
		holder, given := b.given[addr]
		taken := slices.ContainsFunc(b.byAddress.Get(addr.String()), func(other *corev1.Service) bool { return controller.KeyOf(other) != key })
		if !taken && (!given || holder == key) {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

func (b *balancer) assign(ctx context.Context, service *corev1.Service, addr netip.Addr) error {
	key := controller.KeyOf(service)
	b.release(key)
	b.given[addr] = key
	next := service.DeepCopy()
	// Proxy mode tells the nodes that packets never arrive with this address.
	next.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: addr.String(), IPMode: ptr.To(corev1.LoadBalancerIPModeProxy)}}
	if _, err := b.client.CoreV1().Services(key.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("give Service %s the address %s: %w", key, addr, err)
	}
	b.events.Event(service, corev1.EventTypeNormal, "EnsuringLoadBalancer", "Ensuring load balancer")
	b.events.Event(service, corev1.EventTypeNormal, "EnsuredLoadBalancer", "Ensured load balancer")
	return nil
}
