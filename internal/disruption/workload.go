package disruption

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Workload is what decides how many of a pod there should be.
type Workload struct {
	UID      types.UID
	Replicas int32
}

// Workloads finds the workload behind a pod's controller. It returns nil if the controller is gone.
type Workloads func(namespace string, controller *metav1.OwnerReference) (*Workload, error)

// BuiltIn says whether a controller is of a kind that Resolve knows. Any other
// is sized by its scale subresource.
func BuiltIn(controller *metav1.OwnerReference) bool {
	switch controller.APIVersion + " " + controller.Kind {
	case "apps/v1 ReplicaSet", "apps/v1 Deployment", "apps/v1 StatefulSet", "v1 ReplicationController":
		return true
	}
	return false
}

// Resolve finds the workload behind a built-in controller: its Deployment if it
// has one, and otherwise itself. get returns nil for an object that does not exist.
func Resolve(controller *metav1.OwnerReference, get func(kind, name string) metav1.Object) *Workload {
	obj := get(controller.Kind, controller.Name)
	if obj == nil || obj.GetUID() != controller.UID {
		return nil
	}
	if owner := metav1.GetControllerOfNoCopy(obj); controller.Kind == "ReplicaSet" && owner != nil && owner.Kind == "Deployment" && BuiltIn(owner) {
		return Resolve(owner, get)
	}
	replicas, _ := Size(obj)
	return &Workload{UID: obj.GetUID(), Replicas: replicas}
}

// Size returns a built-in controller's wanted number of pods, and their labels.
func Size(obj metav1.Object) (replicas int32, podLabels map[string]string) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return ptr.Deref(obj.Spec.Replicas, 1), obj.Spec.Template.Labels
	case *appsv1.ReplicaSet:
		return ptr.Deref(obj.Spec.Replicas, 1), obj.Spec.Template.Labels
	case *appsv1.StatefulSet:
		return ptr.Deref(obj.Spec.Replicas, 1), obj.Spec.Template.Labels
	case *corev1.ReplicationController:
		return ptr.Deref(obj.Spec.Replicas, 1), ptr.Deref(obj.Spec.Template, corev1.PodTemplateSpec{}).Labels
	}
	return 0, nil
}
