package api

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// newInformers makes the informers of the server and its controllers. Those of the
// busiest kinds read the watch cache with nothing in between, and share its objects.
func (s *Server) newInformers() informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactoryWithOptions(s.Client, 0, informers.WithTransform(dropManagedFields))
	for resource, model := range map[schema.GroupVersionResource]runtime.Object{
		corev1.SchemeGroupVersion.WithResource("pods"):           &corev1.Pod{},
		corev1.SchemeGroupVersion.WithResource("nodes"):          &corev1.Node{},
		coordinationv1.SchemeGroupVersion.WithResource("leases"): &coordinationv1.Lease{},
		appsv1.SchemeGroupVersion.WithResource("replicasets"):    &appsv1.ReplicaSet{},
		appsv1.SchemeGroupVersion.WithResource("deployments"):    &appsv1.Deployment{},
	} {
		source := cacheSource(func() *kind.Store { return s.stores[resource.GroupVersion()][resource.Resource].(*kind.Store) })
		factory.InformerFor(model, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(
				&cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}, source,
			), model, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		})
	}
	return factory
}

// dropManagedFields saves a third of each cached object. An update without them keeps the stored ones.
func dropManagedFields(obj any) (any, error) {
	if object, ok := obj.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	return obj, nil
}

// cacheSource finds a store, which is opened after its informer is made. It hands out shallow copies.
type cacheSource func() *kind.Store

// IsWatchListSemanticsUnSupported has the informer begin with a list, which copies less.
func (cacheSource) IsWatchListSemanticsUnSupported() bool { return true }

func (source cacheSource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return source().List(ctx, &internalversion.ListOptions{ResourceVersion: options.ResourceVersion})
}

func (source cacheSource) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	changes, err := source().Watch(ctx, &internalversion.ListOptions{ResourceVersion: options.ResourceVersion, AllowWatchBookmarks: true})
	if err != nil {
		return nil, err
	}
	results := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(results)
	go func() {
		defer close(results)
		defer changes.Stop()
		for {
			select {
			case <-proxy.StopChan():
				return
			case event, open := <-changes.ResultChan():
				if !open {
					return
				}
				select {
				case results <- watch.Event{Type: event.Type, Object: source.unwrap(ctx, event)}:
				case <-proxy.StopChan():
					return
				}
			}
		}
	}()
	return proxy, nil
}

// unwrap prefers the cache's own object to a deep copy, as long as the cache has not moved on.
func (source cacheSource) unwrap(ctx context.Context, event watch.Event) runtime.Object {
	wrapped, ok := event.Object.(runtime.CacheableObject)
	if event.Type == watch.Added || event.Type == watch.Modified {
		seen := event.Object.(metav1.Object)
		cached, err := source().Get(request.WithNamespace(ctx, seen.GetNamespace()), seen.GetName(), &metav1.GetOptions{ResourceVersion: "0"})
		if err == nil && cached.(metav1.Object).GetResourceVersion() == seen.GetResourceVersion() {
			return cached
		}
	}
	if ok {
		return wrapped.GetObject()
	}
	return event.Object
}
