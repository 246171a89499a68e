package core

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

// validateClaimUpdate undoes, in a copy, each change that is allowed. What then still differs is refused.
func validateClaimUpdate(at check.At, c, old *corev1.PersistentVolumeClaim) {
	undone, was := c.Spec.DeepCopy(), &old.Spec
	if was.VolumeName == "" {
		undone.VolumeName = ""
	}
	annotation, annotated := old.Annotations[corev1.BetaStorageClassAnnotation]
	if was.StorageClassName == nil && undone.StorageClassName != nil && (!annotated || annotation == *undone.StorageClassName) {
		undone.StorageClassName = nil
	}
	if moved := annotated && !metav1.HasAnnotation(c.ObjectMeta, corev1.BetaStorageClassAnnotation) &&
		ptr.Equal(c.Spec.StorageClassName, &annotation); !moved {
		at.Child("metadata", "annotations", corev1.BetaStorageClassAnnotation).Immutable(c.Annotations[corev1.BetaStorageClassAnnotation], annotation)
	}
	if c.Status.Phase == corev1.ClaimBound {
		undone.VolumeAttributesClassName = was.VolumeAttributesClassName
		if undone.Resources.Requests != nil {
			undone.Resources.Requests[corev1.ResourceStorage] = was.Resources.Requests[corev1.ResourceStorage]
		}
	}
	if !check.Same(undone, was) {
		at.Child("spec").Forbidden("spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n" +
			diff.Diff(was, undone))
	}
	// A request may shrink, to recover from a failed expansion, but not to what the volume already holds.
	if size := c.Spec.Resources.Requests.Storage(); size.Cmp(*was.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		at.Child("spec", "resources", "requests", "storage").Forbidden("field can not be less than status.capacity")
	}
	at.Child("volumeMode").Immutable(c.Spec.VolumeMode, was.VolumeMode)
	if class := c.Spec.VolumeAttributesClassName; old.Status.CurrentVolumeAttributesClassName != nil &&
		ptr.Deref(class, "") == "" && !check.Same(class, was.VolumeAttributesClassName) {
		at.Child("spec", "volumeAttributesClassName").Forbidden("update to " + cmp.Or(check.If(class == nil, "nil"), "empty string") +
			" is forbidden when status.currentVolumeAttributesClassName is not nil")
	}
}

func validateClaimStatus(at check.At, c, _ *corev1.PersistentVolumeClaim) {
	at, status := at.Child("status"), &c.Status
	for _, name := range check.Sorted(status.Capacity) {
		at.Child("capacity").Key(string(name)).NonNegativeQuantity(status.Capacity[name])
	}
	for _, name := range check.Sorted(status.AllocatedResourceStatuses) {
		at := at.Child("allocatedResourceStatuses")
		validateClaimResourceName(at, name)
		check.OneOf(at, status.AllocatedResourceStatuses[name],
			corev1.PersistentVolumeClaimControllerResizeInProgress, corev1.PersistentVolumeClaimControllerResizeInfeasible,
			corev1.PersistentVolumeClaimNodeResizeInProgress, corev1.PersistentVolumeClaimNodeResizeInfeasible, corev1.PersistentVolumeClaimNodeResizePending)
	}
	for _, name := range check.Sorted(status.AllocatedResources) {
		validateClaimResourceName(at.Child("allocatedResources"), name)
		at.Child("allocatedResources").Key(string(name)).NonNegativeQuantity(status.AllocatedResources[name])
	}
}

func validateClaimResourceName(at check.At, name corev1.ResourceName) {
	at.Is(string(name), check.Qualified)
	if !strings.Contains(string(name), "/") {
		check.OneOf(at, name, corev1.ResourceStorage)
	}
}

func claimWarnings(c *corev1.PersistentVolumeClaim) []string {
	return append(check.Complaints(classAnnotationWarning(c.ObjectMeta)), podspec.ClaimWarnings("spec", &c.Spec)...)
}
