package allocate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/enrol"
)

// exclusive keeps servers that share a store from giving two objects the same thing.
type exclusive struct {
	storage.Interface
	kind *kind.Store
	// claims names what an object has to itself.
	claims func(runtime.Object) []string
}

func makeExclusive(of *kind.Store, claims func(runtime.Object) []string) {
	of.Storage.Storage = exclusive{of.Storage.Storage, of, claims}
}

func (e exclusive) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	guard := e.guard(obj, nil)
	return e.Interface.Create(store.WithGuard(ctx, &guard), key, obj, out, ttl)
}

func (e exclusive) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, mayCreate bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	var guard store.Guard
	return e.Interface.GuaranteedUpdate(store.WithGuard(ctx, &guard), key, out, mayCreate, preconditions,
		func(old runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
			had := e.claims(old)
			obj, ttl, err := update(old, response)
			if err == nil {
				guard = e.guard(obj, had)
			}
			return obj, ttl, err
		}, cached)
}

// guard checks the claims that a write adds to those that its object had.
func (e exclusive) guard(obj runtime.Object, had []string) store.Guard {
	added := slices.DeleteFunc(e.claims(obj), func(claim string) bool { return slices.Contains(had, claim) })
	if len(added) == 0 {
		return store.Guard{}
	}
	name, resource := cache.MetaObjectToName(obj.(metav1.Object)), e.kind.DefaultQualifiedResource
	return store.Guard{Name: resource.String(), Check: func(ctx context.Context) error {
		list, err := listAll(ctx, e.kind)
		if err != nil {
			return err
		}
		return meta.EachListItem(list, func(other runtime.Object) error {
			for _, claim := range e.claims(other) {
				if slices.Contains(added, claim) && cache.MetaObjectToName(other.(metav1.Object)) != name {
					return lostRace{apierrors.NewConflict(resource, name.Name, fmt.Errorf("%s has been given to another", claim))}
				}
			}
			return nil
		})
	}}
}

// lostRace refuses a write whose claim another object has.
type lostRace struct{ *apierrors.StatusError }

func lost(err error) bool { return errors.As(err, new(lostRace)) }

// listAll reads from the watch cache, once that has caught up with etcd.
func listAll(ctx context.Context, of *kind.Store) (runtime.Object, error) {
	return of.List(request.WithNamespace(ctx, metav1.NamespaceAll), &internalversion.ListOptions{})
}

func serviceClaims(obj runtime.Object) (claims []string) {
	held := holdingsOf(obj.(*corev1.Service))
	for _, n := range held.ips {
		claims = append(claims, "the address "+address(n).String())
	}
	for _, n := range held.ports {
		claims = append(claims, fmt.Sprint("the node port ", n))
	}
	return claims
}

func joinedNodeClaims(obj runtime.Object) []string {
	node := obj.(*corev1.Node)
	if address, joined := node.Annotations[enrol.AddressAnnotation]; joined {
		return []string{"the address " + address, "the pod range " + node.Spec.PodCIDR}
	}
	return nil
}

// refill brings the pools up to date with what other servers have stored, and keeps what writes in flight hold.
func (a *allocator) refill(ctx context.Context, services *kind.Store) error {
	list, err := listAll(ctx, services)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range []*pool{a.ips, a.ports} {
		maps.DeleteFunc(p.leases, func(_ int, held *lease) bool { return held.writes == 0 })
	}
	a.restore(list.(*corev1.ServiceList))
	return nil
}
