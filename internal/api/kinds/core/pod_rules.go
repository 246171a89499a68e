package core

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func validatePod(at check.At, pod *corev1.Pod) {
	podspec.ValidateAnnotations(at.Child("metadata", "annotations"), pod.Annotations, &pod.Spec)
	at = at.Child("spec")
	podspec.Validate(at, &pod.Spec, pod.Name)
	for place, c := range podspec.Containers(&pod.Spec) {
		if c.Image != strings.TrimSpace(c.Image) {
			place.In(at).Child("image").Invalid(c.Image, "must not have leading or trailing whitespace")
		}
	}
	if pod.Spec.ServiceAccountName != "" {
		return
	}
	for i, v := range pod.Spec.Volumes {
		for j, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
			at.Child("volumes").Index(i).Child("projected", "sources").Index(j).
				ForbidSet(&source, "must not be specified when serviceAccountName is not set", "serviceAccountToken")
		}
	}
}

func validateNewPod(at check.At, pod *corev1.Pod) {
	at = at.Child("spec")
	at.ForbidSet(&pod.Spec, "cannot be set on create", "ephemeralContainers")
	if len(pod.Spec.SchedulingGates) > 0 {
		at.ForbidSet(&pod.Spec, "cannot be set until all schedulingGates have been cleared", "nodeName")
	}
	podspec.ValidateProfilesAgree(at, pod.Annotations, &pod.Spec)
}

func podWarnings(pod *corev1.Pod) []string {
	return append(podspec.NameWarnings(pod.Name, "the Pod's hostname"),
		podspec.Warnings("", &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})...)
}

const podUpdateLimits = "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`," +
	"`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations)," +
	"`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"

// validatePodUpdate undoes, in a copy, each change that is allowed. What then still differs is refused.
func validatePodUpdate(at check.At, pod, old *corev1.Pod) {
	validateAnnotationChanges(at, pod, old)
	at = at.Child("spec")
	undone, was := pod.Spec.DeepCopy(), &old.Spec
	if !undoImages(at.Child("containers"), undone.Containers, was.Containers) ||
		!undoImages(at.Child("initContainers"), undone.InitContainers, was.InitContainers) ||
		!validateDeadlineChange(at.Child("activeDeadlineSeconds"), undone.ActiveDeadlineSeconds, was.ActiveDeadlineSeconds) {
		return
	}
	validateTolerationChanges(at.Child("tolerations"), undone.Tolerations, was.Tolerations)
	for i, gate := range undone.SchedulingGates {
		if !slices.Contains(was.SchedulingGates, gate) {
			at.Child("schedulingGates").Index(i).Child("name").
				Forbidden(fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name))
		}
	}
	undone.ActiveDeadlineSeconds, undone.Tolerations, undone.SchedulingGates = was.ActiveDeadlineSeconds, was.Tolerations, was.SchedulingGates
	if len(was.SchedulingGates) > 0 {
		undoNarrowing(at, undone, was)
	}
	if !check.Same(undone, was) {
		at.Forbidden(podUpdateLimits + "\n" + diff.Diff(was, undone))
	}
}

func validateAnnotationChanges(at check.At, pod, old *corev1.Pod) {
	for _, key := range check.Sorted(labels.Merge(pod.Annotations, old.Annotations)) {
		value, has := pod.Annotations[key]
		was, had := old.Annotations[key]
		what := "mirror pod annotation"
		if strings.HasPrefix(key, podspec.AppArmorAnnotation) {
			what = "AppArmor annotations"
		} else if key != corev1.MirrorPodAnnotationKey {
			continue
		}
		if at := at.Child("metadata", "annotations").Key(key); !had {
			at.Forbidden("may not add " + what)
		} else if !has || value != was {
			at.Forbidden("may not remove or update " + what)
		}
	}
}

func undoImages(at check.At, containers, old []corev1.Container) bool {
	if len(containers) != len(old) {
		at.Forbidden("pod updates may not add or remove containers")
		return false
	}
	for i := range containers {
		containers[i].Image = old[i].Image
	}
	return true
}

// validateDeadlineChange says whether the rest of the update is worth checking.
func validateDeadlineChange(at check.At, deadline, old *int64) bool {
	switch {
	case deadline == nil && old != nil:
		at.Invalid(deadline, "must not update from a positive integer to nil value")
	case deadline != nil && old != nil && *deadline > *old:
		at.Invalid(*deadline, "must be less than or equal to previous value")
		return false
	}
	return true
}

func validateTolerationChanges(at check.At, tolerations, old []corev1.Toleration) {
	for _, was := range old {
		if !slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&was) }) {
			at.Forbidden("existing toleration can not be modified except its tolerationSeconds")
			return
		}
	}
}

// undoNarrowing lets a pod that is still gated narrow its choice of nodes.
func undoNarrowing(at check.At, spec, was *corev1.PodSpec) {
	for key, value := range was.NodeSelector {
		if now, ok := spec.NodeSelector[key]; !ok || now != value {
			at.Child("nodeSelector").Invalid(spec.NodeSelector, "only additions to spec.nodeSelector are allowed (no mutations or deletions)")
			break
		}
	}
	spec.NodeSelector = was.NodeSelector
	validateTermsNarrowed(at.Child("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"),
		requiredNodeTerms(spec), requiredNodeTerms(was))
	kind.FillPointer(&spec.Affinity, corev1.Affinity{})
	spec.Affinity.NodeAffinity = ptr.Deref(was.Affinity, corev1.Affinity{}).NodeAffinity
	if was.Affinity == nil && *spec.Affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
}

func requiredNodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return ptr.Deref(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
}

func validateTermsNarrowed(at check.At, terms, old []corev1.NodeSelectorTerm) {
	if len(old) > 0 && len(terms) != len(old) {
		at.Invalid(terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed")
		return
	}
	extends := func(now, was []corev1.NodeSelectorRequirement) bool {
		return len(now) >= len(was) && check.Same(now[:len(was)], was)
	}
	for i, was := range old {
		empty := len(was.MatchExpressions)+len(was.MatchFields) == 0 // matches no node, so any addition would widen it
		if empty && !check.Same(terms[i], was) || !extends(terms[i].MatchExpressions, was.MatchExpressions) || !extends(terms[i].MatchFields, was.MatchFields) {
			at.Index(i).Invalid(terms[i], "only additions are allowed (no mutations or deletions)")
		}
	}
}
