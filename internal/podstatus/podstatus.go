// Package podstatus reads and edits a pod's phase and conditions.
package podstatus

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Finished says whether a pod has succeeded or failed.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Ready says whether a pod's Ready condition is true.
func Ready(pod *corev1.Pod) bool {
	condition := Condition(&pod.Status, corev1.PodReady)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// Condition points to the condition of a type, or is nil.
func Condition(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		return nil
	}
	return &status.Conditions[i]
}

// SetCondition adds or replaces a condition, and says whether that changed
// anything. The transition time becomes now only if the status differs.
func SetCondition(status *corev1.PodStatus, condition corev1.PodCondition, now time.Time) bool {
	condition.LastTransitionTime = metav1.NewTime(now)
	old := Condition(status, condition.Type)
	if old == nil {
		status.Conditions = append(status.Conditions, condition)
		return true
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	changed := *old != condition
	*old = condition
	return changed
}
