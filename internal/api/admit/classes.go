package admit

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// newestDefault names the newest class that has one of the annotations, if any does.
func newestDefault[T metav1.Object](list func(labels.Selector) ([]T, error), annotations ...string) *string {
	classes, _ := list(labels.Everything()) // a cache cannot fail
	classes = slices.DeleteFunc(classes, func(class T) bool {
		return !slices.ContainsFunc(annotations, func(key string) bool { return class.GetAnnotations()[key] == "true" })
	})
	if len(classes) == 0 {
		return nil
	}
	return new(slices.MinFunc(classes, func(a, b T) int {
		return cmp.Or(b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	}).GetName())
}

func defaultIngressClass(factory informers.SharedInformerFactory) plugin {
	classes := factory.Networking().V1().IngressClasses().Lister()
	return plugin{mutate: []handler{onCreate(func(ingress *networkingv1.Ingress) error {
		if _, annotated := ingress.Annotations["kubernetes.io/ingress.class"]; !annotated && ingress.Spec.IngressClassName == nil {
			ingress.Spec.IngressClassName = newestDefault(classes.List, networkingv1.AnnotationIsDefaultIngressClass)
		}
		return nil
	})}}
}

type storageClasses struct {
	lister storagelisters.StorageClassLister
}

// storage gives a claim the default class, protects claims and volumes that
// are in use, and lets a claim grow only if its class allows.
func storage(factory informers.SharedInformerFactory) plugin {
	s := storageClasses{factory.Storage().V1().StorageClasses().Lister()}
	return plugin{
		mutate: []handler{
			onCreate(s.setDefault),
			onCreate(protect[*corev1.PersistentVolumeClaim]("kubernetes.io/pvc-protection")),
			onCreate(protect[*corev1.PersistentVolume]("kubernetes.io/pv-protection")),
		},
		validate: []handler{onUpdate(s.checkGrowth)},
	}
}

func (s storageClasses) setDefault(claim *corev1.PersistentVolumeClaim) error {
	if !volume.PersistentVolumeClaimHasClass(claim) {
		claim.Spec.StorageClassName = newestDefault(s.lister.List,
			"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
	}
	return nil
}

func protect[T metav1.Object](finalizer string) func(T) error {
	return func(obj T) error {
		if !slices.Contains(obj.GetFinalizers(), finalizer) {
			obj.SetFinalizers(append(obj.GetFinalizers(), finalizer))
		}
		return nil
	}
}

func (s storageClasses) checkGrowth(claim, old *corev1.PersistentVolumeClaim) error {
	if claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	if old.Status.Phase != corev1.ClaimBound {
		return errors.New("Only bound persistent volume claims can be expanded") //nolint:staticcheck // upstream's words
	}
	if class, err := s.lister.Get(volume.GetPersistentVolumeClaimClass(old)); err != nil || !ptr.Deref(class.AllowVolumeExpansion, false) {
		return errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	}
	return nil
}
