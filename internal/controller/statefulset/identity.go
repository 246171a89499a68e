package statefulset

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/internal/controller/owned"
)

// Revision is a version of a set's pod template.
type Revision struct {
	Name     string
	Template *corev1.PodTemplateSpec
}

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return set.Name + "-" + strconv.Itoa(ordinal)
}

// ordinalOf returns -1 for a pod whose name is not one of the set's.
func ordinalOf(set *appsv1.StatefulSet, pod *corev1.Pod) int {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	if err != nil || ordinal < 0 || podName(set, ordinal) != pod.Name {
		return -1
	}
	return ordinal
}

// ordinals returns the range [first, end) that a set should have.
func ordinals(set *appsv1.StatefulSet) (first, end int) {
	if set.Spec.Ordinals != nil {
		first = int(set.Spec.Ordinals.Start)
	}
	return first, first + int(*set.Spec.Replicas)
}

func identityLabels(set *appsv1.StatefulSet, ordinal int) labels.Set {
	return labels.Set{appsv1.StatefulSetPodNameLabel: podName(set, ordinal), appsv1.PodIndexLabel: strconv.Itoa(ordinal)}
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

// NewPod returns the member of a set with that ordinal.
func NewPod(set *appsv1.StatefulSet, revision Revision, ordinal int) *corev1.Pod {
	pod := owned.NewPod(set, revision.Template)
	pod.Name = podName(set, ordinal)
	pod.Labels = labels.Merge(pod.Labels, identityLabels(set, ordinal))
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision.Name
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	var volumes []corev1.Volume
	for _, template := range set.Spec.VolumeClaimTemplates {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(&template, pod.Name)}
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == template.Name })
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
	return pod
}

func claimName(template *corev1.PersistentVolumeClaim, pod string) string {
	return template.Name + "-" + pod
}

func newClaim(set *appsv1.StatefulSet, template *corev1.PersistentVolumeClaim, pod string) *corev1.PersistentVolumeClaim {
	claim := template.DeepCopy()
	claim.Namespace, claim.Name = set.Namespace, claimName(template, pod)
	claim.Labels = labels.Merge(claim.Labels, set.Spec.Selector.MatchLabels)
	return claim
}

// ClaimOwners returns the owners that carry out the set's retention policy for one of a pod's claims: the
// garbage collector deletes a claim along with its owner. ok is false if something else controls the claim.
func ClaimOwners(set *appsv1.StatefulSet, pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) (refs []metav1.OwnerReference, ok bool) {
	refs = slices.DeleteFunc(slices.Clone(claim.OwnerReferences), func(ref metav1.OwnerReference) bool {
		return ref.UID == set.UID || ref.UID == pod.UID
	})
	policy := set.Spec.PersistentVolumeClaimRetentionPolicy
	if policy == nil {
		return refs, true
	}
	var owner *metav1.OwnerReference
	first, end := ordinals(set)
	if ordinal := ordinalOf(set, pod); policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && (ordinal < first || ordinal >= end) {
		owner = metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))
	} else if policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		owner = metav1.NewControllerRef(set, kind)
	}
	switch {
	case owner == nil:
		return refs, true
	case metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: refs}) != nil:
		return refs, false
	}
	return append(refs, *owner), true
}

// doomed reports whether a claim went with an earlier pod of this name, and is about to be collected.
func doomed(claim *corev1.PersistentVolumeClaim, pod string) bool {
	ref := metav1.GetControllerOfNoCopy(claim)
	return ref != nil && ref.Kind == "Pod" && ref.Name == pod
}
