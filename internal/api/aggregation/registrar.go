// Package aggregation keeps an APIService for each group version that the
// server answers itself. The aggregator's list of groups is made from them.
package aggregation

import (
	"context"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensionsinformers "k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	registrationclient "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/typed/apiregistration/v1"
	registrationinformers "k8s.io/kube-aggregator/pkg/client/informers/externalversions/apiregistration/v1"

	"github.com/coracle/coracle/internal/controller"
)

const managedLabel = "kube-aggregator.kubernetes.io/automanaged"

// Registrar creates and removes the local APIServices.
type Registrar struct {
	*controller.Loop
	client      registrationclient.APIServiceInterface
	builtIn     []schema.GroupVersion
	services    registrationinformers.APIServiceInformer
	definitions extensionsinformers.CustomResourceDefinitionInformer
}

// NewRegistrar registers the builtIn versions, and those of custom resources.
// It also gives the built-in ones their order in discovery.
func NewRegistrar(config *rest.Config, builtIn []schema.GroupVersion, discovery aggregated.ResourceManager,
	services registrationinformers.APIServiceInformer, definitions extensionsinformers.CustomResourceDefinitionInformer,
) (*Registrar, error) {
	client, err := registrationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	r := &Registrar{client: client.APIServices(), builtIn: append(builtIn, apiextensionsv1.SchemeGroupVersion), services: services, definitions: definitions}
	r.Loop = controller.NewLoop("apiservice-registration", 8, r.sync)
	controller.WatchKeys(r.Loop, services.Informer())
	controller.Watch(r.Loop, definitions.Informer(), func(old, cur *apiextensionsv1.CustomResourceDefinition) {
		r.queueVersions(old)
		r.queueVersions(cur)
	})
	for _, version := range r.builtIn {
		r.queue(version)
	}
	for _, version := range append(r.builtIn, registrationv1.SchemeGroupVersion) {
		group, within := priority(version)
		discovery.SetGroupVersionPriority(metav1.GroupVersion(version), int(group), int(within))
	}
	return r, nil
}

// Caches are those that Extended reads.
func (r *Registrar) Caches() []cache.DoneChecker {
	return []cache.DoneChecker{r.services.Informer().HasSyncedChecker(), r.definitions.Informer().HasSyncedChecker()}
}

// Extended says whether the cluster has custom resources or aggregated APIs.
func (r *Registrar) Extended() bool {
	services, _ := r.services.Lister().List(labels.Everything()) // a cache cannot fail
	return len(r.definitions.Informer().GetStore().ListKeys()) > 0 ||
		slices.ContainsFunc(services, func(s *registrationv1.APIService) bool { return s.Spec.Service != nil })
}

func (r *Registrar) queue(version schema.GroupVersion) {
	r.Add(controller.Key{Name: version.Version + "." + version.Group})
}

func (r *Registrar) queueVersions(definition *apiextensionsv1.CustomResourceDefinition) {
	if definition == nil {
		return
	}
	for _, version := range definition.Spec.Versions {
		r.queue(schema.GroupVersion{Group: definition.Spec.Group, Version: version.Name})
	}
}

func (r *Registrar) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	wanted := r.wanted(key.Name)
	existing, err := r.services.Lister().Get(key.Name)
	switch {
	case err != nil && wanted != nil:
		_, err = r.client.Create(ctx, wanted, metav1.CreateOptions{})
	case err == nil && wanted == nil && existing.Labels[managedLabel] != "" && existing.Spec.Service == nil:
		err = r.client.Delete(ctx, key.Name, *metav1.NewRVDeletionPrecondition(existing.ResourceVersion))
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		err = nil
	}
	return time.Time{}, err
}

func (r *Registrar) wanted(name string) *registrationv1.APIService {
	version := helper.APIServiceNameToGroupVersion(name)
	service := &registrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{managedLabel: "true"}},
		Spec:       registrationv1.APIServiceSpec{Group: version.Group, Version: version.Version, GroupPriorityMinimum: 1000, VersionPriority: 100},
	}
	if slices.Contains(r.builtIn, version) {
		service.Labels[managedLabel] = "onstart"
		service.Spec.GroupPriorityMinimum, service.Spec.VersionPriority = priority(version)
		return service
	}
	definitions, _ := r.definitions.Lister().List(labels.Everything())
	for _, definition := range definitions {
		if definition.Spec.Group == version.Group && apihelpers.HasServedCRDVersion(definition, version.Version) {
			return service
		}
	}
	return nil
}
