package explain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/coracle/coracle/internal/controller/volume"
	"github.com/coracle/coracle/internal/scheduler/placement"
	"github.com/coracle/coracle/internal/suggest"
	"github.com/coracle/coracle/internal/view"
)

// ClaimInUse is a deleted claim that a pod holds. An unbound claim's cause is its volume.Reason.
const ClaimInUse Cause = "ClaimInUse"

func explainClaim(v *view.View, claim *corev1.PersistentVolumeClaim, e *Explanation) {
	pods, _ := view.List[*corev1.Pod](v, claim.Namespace)
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !slices.Contains(placement.Claims(pod), claim.Name) })
	holders := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !volume.Holds(pod, claim) })
	switch {
	case claim.DeletionTimestamp != nil && len(holders) > 0:
		e.is(ClaimInUse, "is deleted, but stays while the pod %s uses it", some(view.Names(holders)))
		e.then("It goes when that pod does.")
	case e.heldByFinalizers(v, claim):
	case claim.Status.Phase == corev1.ClaimBound:
		e.is(Healthy, "is bound to the volume %s", claim.Spec.VolumeName)
	default:
		e.unbound(v, claim, pods)
	}
}

func (e *Explanation) unbound(v *view.View, claim *corev1.PersistentVolumeClaim, pods []*corev1.Pod) {
	volumes, sawVolumes := view.List[*corev1.PersistentVolume](v, "")
	classes, sawClasses := view.List[*storagev1.StorageClass](v, "")
	if event := eventsOf(v, claim).latest("ProvisioningFailed", "FailedBinding"); event != nil {
		e.show("Events", "%s", quote(event, v.Now))
	}
	if !sawVolumes || !sawClasses {
		e.is(Unknown, "is %s, and the volumes or classes that decide why cannot be read", claim.Status.Phase)
		return
	}
	class := volumehelpers.GetPersistentVolumeClaimClass(claim)
	switch plan := volume.PlanClaim(claim, volume.Surroundings{Volumes: volumes, Classes: classes, Pods: pods}); plan.Reason {
	case volume.Binds, volume.GetsDefaultClass:
		e.is(Starting, "is about to be bound")
	case volume.WaitForFirstConsumer:
		e.is(Cause(plan.Reason), "is Pending until a pod uses it, because its class %s makes the volume where that pod is placed", class)
		e.then("Nothing is wrong. Mount it in a pod.")
	case volume.WaitForPodScheduled:
		e.is(Cause(plan.Reason), "is Pending until the pod %s has a node", some(view.Names(pods)))
		e.then("For the reason: coracle why pod/%s -n %s", pods[0].Name, e.Namespace)
	case volume.ExternalProvisioning:
		e.is(Cause(plan.Reason), "is Pending until the provisioner %s makes its volume", plan.Class.Provisioner)
		e.then("If that does not happen in a moment, check that the provisioner runs.")
	case volume.VolumeAwaited:
		e.is(Cause(plan.Reason), "is Pending, because the volume %s that it names does not exist", claim.Spec.VolumeName)
	default:
		e.is(Cause(plan.Reason), "is %s: %s", cmp.Or(claim.Status.Phase, corev1.ClaimPending), plan.Message)
		e.showOffers(claim, class, volumes, classes)
	}
}

// showOffers sets what a claim asks for beside what there is.
func (e *Explanation) showOffers(claim *corev1.PersistentVolumeClaim, class string, volumes []*corev1.PersistentVolume, classes []*storagev1.StorageClass) {
	e.show("Volumes", "It asks for %s, %v, of class %q.", claim.Spec.Resources.Requests.Storage(), claim.Spec.AccessModes, class)
	for _, offer := range volumes[:min(len(volumes), shownPods)] {
		e.show("Volumes", "%s is %s, and has %s, %v, of class %q.",
			offer.Name, offer.Status.Phase, offer.Spec.Capacity.Storage(), offer.Spec.AccessModes, volumehelpers.GetPersistentVolumeClass(offer))
	}
	names := view.Names(classes)
	if class != "" && !slices.Contains(names, class) {
		e.then("There is no class %q%s", class, cmp.Or(suggest.Hint(class, names), "."))
	}
	e.then("Create a volume that matches, or make the claim again with one of the classes: %s", cmp.Or(strings.Join(names, ", "), "there are none"))
}
