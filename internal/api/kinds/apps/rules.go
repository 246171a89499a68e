package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

// validateSelector checks a workload's selector, and returns it unless it cannot be read.
func validateSelector(spec check.At, selector *metav1.LabelSelector, of string) (labels.Selector, bool) {
	at := spec.Child("selector")
	at.Selector(selector)
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		at.Invalid(selector, "empty selector is invalid for "+of)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return parsed, err == nil
}

// validateReplicas checks what Deployments and ReplicaSets have in common.
func validateReplicas(spec check.At, replicas, minReadySeconds int32, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	spec.Counts(map[string]int32{"replicas": replicas, "minReadySeconds": minReadySeconds})
	if selector == nil {
		spec.Child("selector").Required("")
	}
	parsed, ok := validateSelector(spec, selector, "deployment")
	if !ok {
		spec.Child("selector").Invalid(selector, "invalid label selector")
		return
	}
	at := spec.Child("template")
	podspec.ValidateSelected(at, template, parsed)
	podspec.ValidateTemplate(at, template)
	podspec.ValidateLasting(at, template, "ReplicaSet")
}

func validateCollisions(status check.At, count, old *int32) {
	at := status.Child("collisionCount")
	check.NonNegative(at, count)
	if old != nil && (count == nil || *count < *old) {
		at.Invalid(ptr.Deref(count, 0), "cannot be decremented")
	}
}

func validateReplicaSet(at check.At, r *appsv1.ReplicaSet) {
	validateReplicas(at.Child("spec"), *r.Spec.Replicas, r.Spec.MinReadySeconds, r.Spec.Selector, &r.Spec.Template)
}

func validateReplicaSetStatus(at check.At, r, _ *appsv1.ReplicaSet) {
	s := &r.Status
	podspec.ValidateCounts(at.Child("status"), s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas,
		map[string]int32{"fullyLabeledReplicas": s.FullyLabeledReplicas})
}

func validateDeployment(at check.At, d *appsv1.Deployment) {
	at, spec := at.Child("spec"), &d.Spec
	validateReplicas(at, *spec.Replicas, spec.MinReadySeconds, spec.Selector, &spec.Template)
	switch strategy := at.Child("strategy"); spec.Strategy.Type {
	case appsv1.RecreateDeploymentStrategyType:
		strategy.ForbidSet(&spec.Strategy, "may not be specified when strategy `type` is 'Recreate'", "rollingUpdate")
	case appsv1.RollingUpdateDeploymentStrategyType:
		at, rolling := strategy.Child("rollingUpdate"), spec.Strategy.RollingUpdate
		at.Child("maxUnavailable").CountOrShare(*rolling.MaxUnavailable)
		at.Child("maxSurge").CountOrPercent(*rolling.MaxSurge)
		if check.Magnitude(*rolling.MaxUnavailable) == 0 && check.Magnitude(*rolling.MaxSurge) == 0 {
			at.Child("maxUnavailable").Invalid(rolling.MaxUnavailable, "may not be 0 when `maxSurge` is 0")
		}
	default:
		strategy.NotSupported(spec.Strategy, "Recreate", "RollingUpdate")
	}
	at.Counts(map[string]int32{"revisionHistoryLimit": *spec.RevisionHistoryLimit, "progressDeadlineSeconds": *spec.ProgressDeadlineSeconds})
	if *spec.ProgressDeadlineSeconds <= spec.MinReadySeconds {
		at.Child("progressDeadlineSeconds").Invalid(spec.ProgressDeadlineSeconds, "must be greater than minReadySeconds")
	}
}

func validateDeploymentStatus(at check.At, d, old *appsv1.Deployment) {
	at, s := at.Child("status"), &d.Status
	podspec.ValidateCounts(at, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, map[string]int32{"updatedReplicas": s.UpdatedReplicas})
	check.NonNegative(at.Child("unavailableReplicas"), &s.UnavailableReplicas)
	validateCollisions(at, s.CollisionCount, old.Status.CollisionCount)
}

func validateDaemonSet(at check.At, d *appsv1.DaemonSet) {
	at, spec := at.Child("spec"), &d.Spec
	if selector, ok := validateSelector(at, spec.Selector, "daemonset"); ok {
		podspec.ValidateSelected(at.Child("template"), &spec.Template, selector)
	}
	podspec.ValidateTemplate(at.Child("template"), &spec.Template)
	podspec.ValidateLasting(at.Child("template"), &spec.Template, "DaemonSet")
	at.Counts(map[string]int32{"minReadySeconds": spec.MinReadySeconds, "revisionHistoryLimit": *spec.RevisionHistoryLimit})
	switch strategy := at.Child("updateStrategy"); spec.UpdateStrategy.Type {
	case appsv1.OnDeleteDaemonSetStrategyType:
	case appsv1.RollingUpdateDaemonSetStrategyType:
		validateDaemonRollout(strategy.Child("rollingUpdate"), spec.UpdateStrategy.RollingUpdate)
	default:
		strategy.NotSupported(spec.UpdateStrategy, "RollingUpdate", "OnDelete")
	}
}

func validateDaemonRollout(at check.At, r *appsv1.RollingUpdateDaemonSet) {
	at.Child("maxUnavailable").CountOrShare(*r.MaxUnavailable)
	at.Child("maxSurge").CountOrShare(*r.MaxSurge)
	switch check.Count(check.Magnitude(*r.MaxUnavailable) != 0, check.Magnitude(*r.MaxSurge) != 0) {
	case 0:
		at.Child("maxUnavailable").Required("cannot be 0 when maxSurge is 0")
	case 2:
		at.Child("maxSurge").Invalid(r.MaxSurge, "may not be set when maxUnavailable is non-zero")
	}
}

func validateDaemonSetStatus(at check.At, d, old *appsv1.DaemonSet) {
	at, s := at.Child("status"), &d.Status
	at.Counts(map[string]int32{
		"currentNumberScheduled": s.CurrentNumberScheduled, "numberMisscheduled": s.NumberMisscheduled,
		"desiredNumberScheduled": s.DesiredNumberScheduled, "numberReady": s.NumberReady, "updatedNumberScheduled": s.UpdatedNumberScheduled,
		"numberAvailable": s.NumberAvailable, "numberUnavailable": s.NumberUnavailable,
	})
	check.NonNegative(at.Child("observedGeneration"), &s.ObservedGeneration)
	validateCollisions(at, s.CollisionCount, old.Status.CollisionCount)
}
