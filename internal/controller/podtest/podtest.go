// Package podtest builds pods for the tests of the workload controllers' decisions.
package podtest

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Now is the moment at which the tests decide.
var Now = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

// Change alters a pod.
type Change func(*corev1.Pod)

// Pod returns a pod that has been ready for an hour, after the changes. Its UID is its name.
func Pod(name string, changes ...Change) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(Now.Add(-2 * time.Hour))},
		Spec:       corev1.PodSpec{NodeName: "node"},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
	ReadyFor(time.Hour)(pod)
	for _, change := range changes {
		change(pod)
	}
	return pod
}

// ReadyFor has the pod become ready that long before Now.
func ReadyFor(d time.Duration) Change {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(Now.Add(-d))}}
	}
}

// Unready is a pod that runs but is not ready.
func Unready(pod *corev1.Pod) { pod.Status.Conditions = nil }

// Deleted is a pod whose deletion began at Now.
func Deleted(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(Now)) }

// Phase is a pod in that phase, and not ready.
func Phase(phase corev1.PodPhase) Change {
	return func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Conditions = phase, nil }
}

// On binds the pod to a node, or to none.
func On(node string) Change { return func(pod *corev1.Pod) { pod.Spec.NodeName = node } }

// Label sets a label.
func Label(key, value string) Change {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

// Annotation sets an annotation.
func Annotation(key, value string) Change {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}
