// Package allocate gives Services their cluster IPs and node ports.
//
// The stored Services are the only record: the pools are filled from them at
// start, so no crash can leak a number or lose one. A write holds its numbers
// while it is in flight. Afterwards the stored Service, read afresh, says which
// it keeps, whether the write succeeded, failed or was a dry run.
//
// Where servers share a store, the pools are filled again before each write, and
// the store refuses a number that another server has given out meanwhile.
package allocate

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Upstream's node port range, and the part of it that is kept for those who name a port.
const firstPort, lastPort, staticPorts = 30000, 32767, 86

type allocator struct {
	network netip.Prefix
	// read returns the stored Service, or nil.
	read func(types.NamespacedName) (*corev1.Service, error)
	// refresh is nil if this server is the only one.
	refresh func(context.Context) error

	mu         sync.Mutex
	ips, ports *pool
}

// Install hooks allocation into the store of Services.
func Install(ctx context.Context, stores kind.Stores, network netip.Prefix, shared bool) error {
	store := stores[corev1.SchemeGroupVersion]["services"].(*kind.Store)
	a := newAllocator(network)
	a.read = func(name types.NamespacedName) (*corev1.Service, error) {
		obj, err := store.Get(request.WithNamespace(ctx, name.Namespace), name.Name, &metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) { // the latter for a name that nothing can have
			return nil, nil
		}
		service, _ := obj.(*corev1.Service)
		return service, err
	}
	if shared {
		// Each write fills the pools. A list now could wait on a cache that the store has yet to level.
		a.refresh = func(ctx context.Context) error { return a.refill(ctx, store) }
		makeExclusive(store, serviceClaims)
		makeExclusive(stores[corev1.SchemeGroupVersion]["nodes"].(*kind.Store), joinedNodeClaims)
	} else {
		// With a limit, a list is answered from etcd while the cache is still filling.
		list, err := store.List(request.WithNamespace(ctx, metav1.NamespaceAll), &internalversion.ListOptions{Limit: math.MaxInt32})
		if err != nil {
			return fmt.Errorf("read the Services' addresses: %w", err)
		}
		a.restore(list.(*corev1.ServiceList))
	}
	store.BeginCreate = func(ctx context.Context, obj runtime.Object, _ *metav1.CreateOptions) (registry.FinishFunc, error) {
		return a.begin(ctx, obj.(*corev1.Service), nil)
	}
	store.BeginUpdate = func(ctx context.Context, obj, old runtime.Object, _ *metav1.UpdateOptions) (registry.FinishFunc, error) {
		return a.begin(ctx, obj.(*corev1.Service), old.(*corev1.Service))
	}
	stores.Add(corev1.SchemeGroupVersion, "services", services{store})
	store.AfterDelete = func(obj runtime.Object, _ *metav1.DeleteOptions) {
		service := obj.(*corev1.Service)
		a.settle(ctx, nameOf(service), holdings{}, holdingsOf(service))
	}
	return nil
}

// services ends an update's writes once the update has returned. The library
// would end each attempt before it is stored.
type services struct{ *kind.Store }

type attemptsKey struct{}

// maxRaces is how often a write starts over because another server gave out its number first.
const maxRaces = 20

func (s services) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	for races := 0; ; races++ {
		if created, err := s.Store.Create(ctx, obj.DeepCopyObject(), admit, options); !lost(err) || races == maxRaces {
			return created, err
		}
	}
}

func (s services) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, mayCreate bool, options *metav1.UpdateOptions,
) (updated runtime.Object, created bool, err error) {
	once := func() {
		var attempts []registry.FinishFunc
		defer func() {
			for _, finish := range attempts {
				finish(ctx, err == nil)
			}
		}()
		updated, created, err = s.Store.Update(context.WithValue(ctx, attemptsKey{}, &attempts), name, info, admitCreate, admitUpdate, mayCreate, options)
	}
	for races := 0; ; races++ {
		if once(); !lost(err) || races == maxRaces {
			return updated, created, err
		}
	}
}

func newAllocator(network netip.Prefix) *allocator {
	network = network.Masked()
	base, size := number(network.Addr()), 1<<(32-network.Bits())
	return &allocator{
		network: network,
		ips:     newPool(base+1, base+size-2, min(max(16, size/16), 256)),
		ports:   newPool(firstPort, lastPort, staticPorts),
	}
}

// holdings are the numbers of one Service.
type holdings struct{ ips, ports []int }

func holdingsOf(service *corev1.Service) (held holdings) {
	if service == nil {
		return held
	}
	if ip, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil && ip.Is4() {
		held.ips = []int{number(ip)}
	}
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			held.ports = append(held.ports, int(port.NodePort))
		}
	}
	if port := service.Spec.HealthCheckNodePort; port != 0 {
		held.ports = append(held.ports, int(port))
	}
	return held
}

func (a *allocator) restore(stored *corev1.ServiceList) {
	for i := range stored.Items {
		owner, held := nameOf(&stored.Items[i]), holdingsOf(&stored.Items[i])
		a.ips.restore(owner, held.ips)
		a.ports.restore(owner, held.ports)
	}
}

// begin fills in a Service's numbers and holds them. old is nil on creation.
func (a *allocator) begin(ctx context.Context, service, old *corev1.Service) (registry.FinishFunc, error) {
	if old != nil {
		keepAllocated(service, old)
	}
	syncClusterIPs(service, old)
	if err := setFamilies(service, old); err != nil {
		return nil, err
	}
	if a.refresh != nil {
		if err := a.refresh(ctx); err != nil {
			return nil, err
		}
	}
	w := &write{allocator: a, service: service, old: old}
	err := w.allocate()
	owner := nameOf(service)
	finish := func(ctx context.Context, _ bool) { a.settle(ctx, owner, w.taken, holdingsOf(old)) }
	if err != nil {
		finish(ctx, false)
		return nil, err
	}
	if attempts, ok := ctx.Value(attemptsKey{}).(*[]registry.FinishFunc); ok {
		*attempts = append(*attempts, finish)
		return func(context.Context, bool) {}, nil
	}
	return finish, nil
}

// settle ends a write that took some numbers, of a Service that had others before.
func (a *allocator) settle(ctx context.Context, owner types.NamespacedName, taken, before holdings) {
	// The lock spans the read, so that no other write ends between it and its use.
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, n := range taken.ips {
		a.ips.leases[n].writes--
	}
	for _, n := range taken.ports {
		a.ports.leases[n].writes--
	}
	service, err := a.read(owner)
	if err != nil {
		klog.FromContext(ctx).Error(err, "A Service's addresses stay held until the next start", "service", owner)
		return
	}
	stored := holdingsOf(service)
	a.ips.settle(owner, slices.Concat(taken.ips, before.ips), stored.ips)
	a.ports.settle(owner, slices.Concat(taken.ports, before.ports), stored.ports)
}

func nameOf(service *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
}

func number(ip netip.Addr) int { return int(binary.BigEndian.Uint32(ip.AsSlice())) }

func address(n int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(n))))
}
