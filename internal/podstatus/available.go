package podstatus

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Active says whether a pod is neither finished nor being deleted.
func Active(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }

// ReadySince returns when a pod became ready, if it is.
func ReadySince(pod *corev1.Pod) (since time.Time, ready bool) {
	if !Ready(pod) {
		return time.Time{}, false
	}
	return Condition(&pod.Status, corev1.PodReady).LastTransitionTime.Time, true
}

// Available says whether a pod has been ready for minReadySeconds. If it only needs more time, at says until when.
func Available(pod *corev1.Pod, minReadySeconds int32, now time.Time) (available bool, at time.Time) {
	since, ready := ReadySince(pod)
	if !ready || minReadySeconds == 0 || since.IsZero() {
		return ready && minReadySeconds == 0, time.Time{}
	}
	if at = since.Add(time.Duration(minReadySeconds) * time.Second); now.Before(at) {
		return false, at
	}
	return true, time.Time{}
}
