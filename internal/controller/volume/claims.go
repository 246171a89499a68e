package volume

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/podstatus"
)

// Reason is the state of a claim. Those that upstream has an event for are named as it is.
type Reason string

// The reasons.
const (
	// Binds is a claim that has, or is about to have, its volume.
	Binds Reason = "Binds"
	// GetsDefaultClass is a claim with no class that was made before there was a default.
	GetsDefaultClass Reason = "GetsDefaultClass"
	// VolumeAwaited is a claim that names a volume which does not exist yet.
	VolumeAwaited Reason = "VolumeAwaited"

	WaitForFirstConsumer Reason = "WaitForFirstConsumer"
	WaitForPodScheduled  Reason = "WaitForPodScheduled"
	ExternalProvisioning Reason = "ExternalProvisioning"
	ProvisioningFailed   Reason = "ProvisioningFailed"
	FailedBinding        Reason = "FailedBinding"
	VolumeMismatch       Reason = "VolumeMismatch"
	ClaimLost            Reason = "ClaimLost"
	ClaimMisbound        Reason = "ClaimMisbound"
)

// Surroundings are what a claim's fate depends on.
type Surroundings struct {
	// Volumes must include those that the claim names, that name it, and that are unclaimed in its class.
	Volumes []*corev1.PersistentVolume
	Classes []*storagev1.StorageClass
	// Pods are those that mount the claim.
	Pods []*corev1.Pod
}

// ClaimPlan is what becomes of a claim.
type ClaimPlan struct {
	Reason Reason
	// Message is the text of the claim's event, if it gets one.
	Message string
	Warning bool
	// Volume is set for Binds, and Class for GetsDefaultClass and ExternalProvisioning.
	Volume *corev1.PersistentVolume
	Class  *storagev1.StorageClass
}

func warning(reason Reason, format string, args ...any) ClaimPlan {
	return ClaimPlan{Reason: reason, Message: fmt.Sprintf(format, args...), Warning: true}
}

// PlanClaim decides what becomes of a claim.
func PlanClaim(claim *corev1.PersistentVolumeClaim, around Surroundings) ClaimPlan {
	named := byName(around.Volumes, claim.Spec.VolumeName)
	switch {
	case metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted):
		return planBound(claim, named)
	case claim.Spec.VolumeName != "":
		return planNamed(claim, named)
	}
	className := volumehelper.GetPersistentVolumeClaimClass(claim)
	class := byName(around.Classes, className)
	delayed := class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	switch volume, err := bestMatch(claim, around.Volumes, delayed); {
	case err != nil:
		return warning(FailedBinding, "%v", err)
	case volume != nil:
		return ClaimPlan{Reason: Binds, Volume: volume}
	}
	switch fallback := defaultClass(around.Classes); {
	case fallback != nil && !volumehelper.PersistentVolumeClaimHasClass(claim):
		return ClaimPlan{Reason: GetsDefaultClass, Class: fallback}
	case className == "":
		return ClaimPlan{Reason: FailedBinding, Message: "no persistent volumes available for this claim and no storage class is set"}
	case class == nil:
		return warning(ProvisioningFailed, "storageclass.storage.k8s.io %q not found", className)
	case delayed && !volumehelper.IsDelayBindingProvisioning(claim):
		return planDelayed(around.Pods)
	case strings.HasPrefix(class.Provisioner, "kubernetes.io/"):
		return warning(ProvisioningFailed, "no volume plugin matched name: %s", class.Provisioner)
	}
	return ClaimPlan{Reason: ExternalProvisioning, Class: class, Message: fmt.Sprintf(
		"Waiting for a volume to be created either by the external provisioner '%s' or manually by the system administrator. "+
			"If volume creation is delayed, please verify that the provisioner is running and correctly registered.", class.Provisioner)}
}

func byName[T metav1.Object](objects []T, name string) (found T) {
	if i := slices.IndexFunc(objects, func(obj T) bool { return obj.GetName() == name }); i >= 0 {
		return objects[i]
	}
	return found
}

func planBound(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) ClaimPlan {
	switch {
	case claim.Spec.VolumeName == "":
		return warning(ClaimLost, "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!")
	case volume == nil:
		return warning(ClaimLost, "Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	case volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != claim.UID:
		return warning(ClaimMisbound, "Two claims are bound to the same volume, this one is bound incorrectly")
	}
	return ClaimPlan{Reason: Binds, Volume: volume}
}

func planNamed(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) ClaimPlan {
	switch {
	case volume == nil:
		return ClaimPlan{Reason: VolumeAwaited}
	case volume.Spec.ClaimRef == nil:
		if fault := mismatch(claim, volume); fault != "" {
			return warning(VolumeMismatch, "Cannot bind to requested volume %q: %s", volume.Name, fault)
		}
	case !volumehelper.IsVolumeBoundToClaim(volume, claim):
		return warning(FailedBinding, "volume %q already bound to a different claim.", volume.Name)
	}
	return ClaimPlan{Reason: Binds, Volume: volume}
}

// mismatch says how a volume falls short of a claim, if it does.
func mismatch(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) string {
	switch {
	case volume.DeletionTimestamp != nil:
		return fmt.Sprintf("the volume is marked for deletion %q", volume.Name)
	case volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0:
		return "requested PV is too small"
	case volumehelper.GetPersistentVolumeClass(volume) != volumehelper.GetPersistentVolumeClaimClass(claim):
		return "storageClassName does not match"
	case ptr.Deref(volume.Spec.VolumeAttributesClassName, "") != ptr.Deref(claim.Spec.VolumeAttributesClassName, ""):
		return "volumeAttributesClassName does not match"
	case volumehelper.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		return "incompatible volumeMode"
	case !volumehelper.CheckAccessModes(claim, volume):
		return "incompatible accessMode"
	}
	return ""
}

// bestMatch is the volume that is set aside for the claim, or else the smallest
// of those with the fewest access modes that will do.
func bestMatch(claim *corev1.PersistentVolumeClaim, volumes []*corev1.PersistentVolume, delayed bool) (*corev1.PersistentVolume, error) {
	byModes := map[int][]*corev1.PersistentVolume{}
	for _, volume := range volumes {
		modes := len(volume.Spec.AccessModes)
		if volume.Spec.ClaimRef != nil {
			modes = 0
		}
		if volumehelper.CheckAccessModes(claim, volume) {
			byModes[modes] = append(byModes[modes], volume)
		}
	}
	for _, modes := range slices.Sorted(maps.Keys(byModes)) {
		slices.SortFunc(byModes[modes], func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
		if volume, err := volumehelper.FindMatchingVolume(claim, byModes[modes], nil, nil, delayed, true); volume != nil || err != nil {
			return volume, err
		}
	}
	return nil, nil
}

func planDelayed(pods []*corev1.Pod) ClaimPlan {
	var names []string
	for _, pod := range pods {
		if pod.Spec.NodeName == "" && !podstatus.Finished(pod) {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	switch len(names) {
	case 0:
		return ClaimPlan{Reason: WaitForFirstConsumer, Message: "waiting for first consumer to be created before binding"}
	case 1:
		return ClaimPlan{Reason: WaitForPodScheduled, Message: fmt.Sprintf("waiting for pod %s to be scheduled", names[0])}
	}
	return ClaimPlan{Reason: WaitForPodScheduled, Message: fmt.Sprintf("waiting for pods %s to be scheduled", strings.Join(names, ","))}
}

// DefaultClassAnnotation, set to "true", makes a class the one for claims that name none.
const DefaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

// defaultClass is the newest of the classes that are marked as the default, or nil.
func defaultClass(classes []*storagev1.StorageClass) (newest *storagev1.StorageClass) {
	for _, class := range classes {
		if class.Annotations[DefaultClassAnnotation] != "true" && class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] != "true" {
			continue
		}
		if newest == nil || cmp.Or(newest.CreationTimestamp.Compare(class.CreationTimestamp.Time), cmp.Compare(class.Name, newest.Name)) < 0 {
			newest = class
		}
	}
	return newest
}
