package api

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
)

// newInformers makes the informers of the server and its controllers. Those of the kinds that every
// cluster follows read the watch cache with no request in between. Any other kind's is an ordinary client.
func (s *Server) newInformers() (informers.SharedInformerFactory, error) {
	factory := informers.NewSharedInformerFactoryWithOptions(s.Client, 0, informers.WithTransform(controller.DropManagedFields))
	numerous := []runtime.Object{&corev1.Pod{}, &corev1.Node{}, &coordinationv1.Lease{}, &appsv1.ReplicaSet{}, &appsv1.Deployment{}}
	others := []runtime.Object{
		&corev1.ConfigMap{}, &corev1.LimitRange{}, &corev1.Namespace{}, &corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{},
		&corev1.ReplicationController{}, &corev1.ResourceQuota{}, &corev1.Secret{}, &corev1.Service{}, &corev1.ServiceAccount{},
		&admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{},
		&admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyBinding{},
		&appsv1.ControllerRevision{}, &appsv1.DaemonSet{}, &appsv1.StatefulSet{}, &batchv1.CronJob{}, &batchv1.Job{},
		&autoscalingv2.HorizontalPodAutoscaler{}, &certificatesv1.CertificateSigningRequest{}, &discoveryv1.EndpointSlice{},
		&networkingv1.IngressClass{}, &networkingv1.ServiceCIDR{}, &nodev1.RuntimeClass{}, &policyv1.PodDisruptionBudget{},
		&rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
		&schedulingv1.PriorityClass{}, &storagev1.StorageClass{},
	}
	for _, model := range slices.Concat(numerous, others) {
		kinds, _, err := scheme.Scheme.ObjectKinds(model)
		if err != nil {
			return nil, err
		}
		resource, _ := meta.UnsafeGuessKindToResource(kinds[0]) // right for every kind above
		source := cacheSource{shared: slices.Contains(numerous, model), store: func() readable { return s.stores[resource.GroupVersion()][resource.Resource].(readable) }}
		factory.InformerFor(model, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(
				&cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}, source,
			), model, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
			if _, heartbeat := model.(*coordinationv1.Lease); heartbeat {
				return informer // one that waited its turn in a rush would make its node look dead
			}
			return controller.Ordered(informer, s.store.Newest(resource.GroupResource()))
		})
	}
	return factory, nil
}

type readable interface {
	rest.Getter
	rest.Lister
	rest.Watcher
}

// cacheSource feeds an informer from a kind's watch cache.
type cacheSource struct {
	// store is opened after the informer is made.
	store func() readable
	// shared has it hand out shallow copies of the cache's objects, which halves the memory of a kind that has many.
	shared bool
}

// IsWatchListSemanticsUnSupported has the informer begin with a list, which copies less.
func (cacheSource) IsWatchListSemanticsUnSupported() bool { return true }

func (source cacheSource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	list, err := source.store().List(ctx, &internalversion.ListOptions{ResourceVersion: options.ResourceVersion})
	if err != nil || source.shared {
		return list, err
	}
	return list.DeepCopyObject(), nil
}

func (source cacheSource) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	changes, err := source.store().Watch(ctx, &internalversion.ListOptions{ResourceVersion: options.ResourceVersion, AllowWatchBookmarks: true})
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
	if source.shared && (event.Type == watch.Added || event.Type == watch.Modified) {
		seen := event.Object.(metav1.Object)
		cached, err := source.store().Get(request.WithNamespace(ctx, seen.GetNamespace()), seen.GetName(), &metav1.GetOptions{ResourceVersion: "0"})
		if err == nil && cached.(metav1.Object).GetResourceVersion() == seen.GetResourceVersion() {
			return cached
		}
	}
	if ok {
		return wrapped.GetObject()
	}
	return event.Object
}
