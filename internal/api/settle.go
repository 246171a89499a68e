package api

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// settleWrites holds back the answer to a write until the cache that
// authorization or admission reads has it. A role, a LimitRange or a namespace
// is then in force for the very next request, without upstream's sleeps.
func settleWrites(ctx context.Context, stores kind.Stores, factory informers.SharedInformerFactory) error {
	for version, resources := range map[schema.GroupVersion][]string{
		corev1.SchemeGroupVersion:       {"namespaces", "serviceaccounts", "limitranges", "resourcequotas"},
		rbacv1.SchemeGroupVersion:       {"roles", "rolebindings", "clusterroles", "clusterrolebindings"},
		admissionv1.SchemeGroupVersion:  {"mutatingwebhookconfigurations", "validatingwebhookconfigurations", "validatingadmissionpolicies", "validatingadmissionpolicybindings"},
		schedulingv1.SchemeGroupVersion: {"priorityclasses"},
		storagev1.SchemeGroupVersion:    {"storageclasses"},
		networkingv1.SchemeGroupVersion: {"ingressclasses"},
		nodev1.SchemeGroupVersion:       {"runtimeclasses"},
	} {
		for _, resource := range resources {
			informer, err := factory.ForResource(version.WithResource(resource))
			if err != nil {
				return err
			}
			store, cached := stores[version][resource].(*kind.Store), informer.Informer().GetStore()
			store.AfterCreate = func(obj runtime.Object, _ *metav1.CreateOptions) { awaitCached(ctx, cached, obj) }
			store.AfterUpdate = func(obj runtime.Object, _ *metav1.UpdateOptions) { awaitCached(ctx, cached, obj) }
			store.AfterDelete = func(obj runtime.Object, _ *metav1.DeleteOptions) { awaitCached(ctx, cached, obj) }
		}
	}
	return nil
}

// awaitCached usually waits for well under a millisecond, and gives up on a cache that is relisting.
func awaitCached(ctx context.Context, cached cache.Store, obj runtime.Object) {
	written := obj.(metav1.Object).GetResourceVersion()
	for pause := 50 * time.Microsecond; pause < time.Second && ctx.Err() == nil; pause += pause / 2 {
		// A dry run has no version to wait for.
		if order, err := resourceversion.CompareResourceVersion(cached.LastStoreSyncResourceVersion(), written); err != nil || order >= 0 {
			return
		}
		time.Sleep(pause)
	}
}
