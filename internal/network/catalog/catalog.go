// Package catalog is one process's copy of the cluster's Services and their
// endpoints, which its Service proxy, DNS and published ports share.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
)

const (
	byAddress = "address"
	byService = "service"
)

// Catalog answers from memory. What it returns is shared, and must not be changed.
type Catalog struct {
	services, slices cache.SharedIndexInformer
}

// New makes a catalog, which is empty until it runs.
func New(client kubernetes.Interface) (*Catalog, error) {
	c := &Catalog{
		services: coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{
			cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
			byAddress:            func(obj any) ([]string, error) { return []string{obj.(*corev1.Service).Spec.ClusterIP}, nil },
		}),
		slices: discoveryinformers.NewEndpointSliceInformer(client, metav1.NamespaceAll, 0, cache.Indexers{
			byService: func(obj any) ([]string, error) {
				return []string{ServiceOf(obj.(*discoveryv1.EndpointSlice)).String()}, nil
			},
			byAddress: sliceAddresses,
		}),
	}
	if err := errors.Join(c.services.SetTransform(controller.DropManagedFields), c.slices.SetTransform(controller.DropManagedFields)); err != nil {
		return nil, fmt.Errorf("watch Services: %w", err)
	}
	return c, nil
}

func sliceAddresses(obj any) ([]string, error) {
	var addresses []string
	for _, endpoint := range obj.(*discoveryv1.EndpointSlice).Endpoints {
		addresses = append(addresses, endpoint.Addresses...)
	}
	return addresses, nil
}

// Run keeps the catalog current until ctx ends.
func (c *Catalog) Run(ctx context.Context) error {
	var informers sync.WaitGroup
	informers.Go(func() { c.services.RunWithContext(ctx) })
	informers.Go(func() { c.slices.RunWithContext(ctx) })
	informers.Wait()
	return nil
}

// Await waits for the catalog's first contents. It returns false if ctx ends first.
func (c *Catalog) Await(ctx context.Context) bool {
	return cache.WaitFor(ctx, "", c.services.HasSyncedChecker(), c.slices.HasSyncedChecker())
}

// Lister reads the Services.
func (c *Catalog) Lister() listers.ServiceLister {
	return listers.NewServiceLister(c.services.GetIndexer())
}

// WatchServices queues each Service that changes.
func (c *Catalog) WatchServices(loop *controller.Loop) { controller.WatchKeys(loop, c.services) }

// WatchEndpoints queues each Service whose endpoints change.
func (c *Catalog) WatchEndpoints(loop *controller.Loop) {
	controller.Watch(loop, c.slices, func(old, cur *discoveryv1.EndpointSlice) {
		for _, slice := range []*discoveryv1.EndpointSlice{old, cur} {
			if slice != nil {
				loop.Add(ServiceOf(slice))
			}
		}
	})
}

// ServiceOf names the Service that a slice belongs to.
func ServiceOf(slice *discoveryv1.EndpointSlice) controller.Key {
	return controller.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

// Keys names every Service.
func (c *Catalog) Keys() []controller.Key {
	var keys []controller.Key
	for _, obj := range c.services.GetStore().List() {
		keys = append(keys, controller.KeyOf(obj.(*corev1.Service)))
	}
	return keys
}

// Service returns nil if there is no such Service.
func (c *Catalog) Service(key controller.Key) *corev1.Service {
	obj, _, _ := c.services.GetStore().GetByKey(key.String()) // a store in memory does not fail
	service, _ := obj.(*corev1.Service)
	return service
}

// HasNamespace reports whether any Service is in the namespace.
func (c *Catalog) HasNamespace(namespace string) bool {
	return len(controller.ByIndex[*corev1.Service](c.services, cache.NamespaceIndex, namespace)) > 0
}

// ServicesAt finds the Services with this cluster IP.
func (c *Catalog) ServicesAt(addr netip.Addr) []*corev1.Service {
	return controller.ByIndex[*corev1.Service](c.services, byAddress, addr.String())
}

// Slices returns a Service's endpoints.
func (c *Catalog) Slices(service controller.Key) []*discoveryv1.EndpointSlice {
	return controller.ByIndex[*discoveryv1.EndpointSlice](c.slices, byService, service.String())
}

// SlicesAt finds the slices that have an endpoint with this address.
func (c *Catalog) SlicesAt(addr netip.Addr) []*discoveryv1.EndpointSlice {
	return controller.ByIndex[*discoveryv1.EndpointSlice](c.slices, byAddress, addr.String())
}
