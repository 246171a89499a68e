package budget

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/disruption"
	"github.com/coracle/coracle/internal/podstatus"
)

// newStaleTargets clears the DisruptionTarget condition of a pod that was about
// to be deleted and never was, which a Job would otherwise blame for a later failure.
func newStaleTargets(env controller.Env) *controller.Loop {
	pods := env.Informers.Core().V1().Pods()
	loop := controller.NewLoop("stale-disruption-targets", 1, func(ctx context.Context, key controller.Key) (time.Time, error) {
		pod, err := pods.Lister().Pods(key.Namespace).Get(key.Name)
		if err != nil {
			return time.Time{}, controller.IgnoreNotFound(err)
		}
		if stale := staleAt(pod); stale.IsZero() || time.Now().Before(stale) {
			return stale, nil
		}
		pod = pod.DeepCopy()
		podstatus.SetCondition(&pod.Status, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionFalse, ObservedGeneration: pod.Generation}, time.Now())
		_, err = env.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return time.Time{}, controller.IgnoreNotFound(err)
	})
	controller.Watch(loop, pods.Informer(), func(_, cur *corev1.Pod) {
		if cur != nil && !staleAt(cur).IsZero() {
			loop.Add(controller.KeyOf(cur))
		}
	})
	return loop
}

// staleAt is zero unless the pod is marked for a deletion that has not come.
func staleAt(pod *corev1.Pod) time.Time {
	target := podstatus.Condition(&pod.Status, corev1.DisruptionTarget)
	if target == nil || target.Status != corev1.ConditionTrue || target.Reason == corev1.PodReasonTerminationByKubelet ||
		pod.DeletionTimestamp != nil || podstatus.Finished(pod) {
		return time.Time{}
	}
	return target.LastTransitionTime.Add(disruption.ConfirmWithin)
}
