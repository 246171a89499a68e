package explain

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller/statefulset"
	"github.com/coracle/coracle/internal/view"
)

func explainStatefulSet(v *view.View, set *appsv1.StatefulSet, e *Explanation) {
	pods, ok := e.podsOf(v, set)
	if !ok {
		return
	}
	// Only the revisions' names decide anything.
	plan := statefulset.Decide(statefulset.State{
		Set: set, Pods: pods, Now: v.Now,
		Current: statefulset.Revision{Name: set.Status.CurrentRevision, Template: &set.Spec.Template},
		Update:  statefulset.Revision{Name: set.Status.UpdateRevision, Template: &set.Spec.Template},
	})
	has, wanted := plan.Status, *set.Spec.Replicas
	e.show("Pods", "%d wanted, %d made, %d with the present template, %d available.", wanted, has.Replicas, has.UpdatedReplicas, has.AvailableReplicas)
	switch {
	case set.Status.ObservedGeneration < set.Generation:
		e.is(Reconciling, "has changed, and its controller has yet to catch up")
	case len(plan.Create) > 0:
		e.aboutToCreate(v, set, len(plan.Create))
	case len(plan.Delete) > 0:
		e.is(Reconciling, "is about to have its pod %s deleted (%s)", plan.Delete[0].Pod.Name, plan.Delete[0].Why)
	case plan.WaitingFor != nil && (has.Replicas != wanted || has.UpdatedReplicas < wanted):
		e.waitsForMember(v, set, plan.WaitingFor)
	case has.AvailableReplicas < wanted:
		e.is(PodsUnavailable, "has %d of its %s available", has.AvailableReplicas, count(wanted, "pod"))
		e.blame(v, pods, set.Spec.MinReadySeconds)
	case has.Replicas > wanted:
		e.is(RolloutWaiting, "is scaling down, and is waiting for %s to stop", count(has.Replicas-wanted, "pod"))
		e.blameStopping(v, pods)
	case has.UpdatedReplicas < wanted && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		e.is(RolloutHeld, "has updated %d of its %s, and with the OnDelete strategy replaces the others only when you delete them", has.UpdatedReplicas, count(wanted, "pod"))
	case has.UpdatedReplicas < wanted:
		e.is(RolloutHeld, "has updated %d of its %s, and its partition keeps the others as they are", has.UpdatedReplicas, count(wanted, "pod"))
		e.then("To update the rest: %s", e.kubectl(`patch statefulset %s -p '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}'`, set.Name))
	default:
		e.is(Healthy, "is rolled out, with %d of %s available", has.AvailableReplicas, count(wanted, "pod"))
	}
}

func (e *Explanation) waitsForMember(v *view.View, set *appsv1.StatefulSet, pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil {
		e.is(RolloutWaiting, "takes one pod at a time, and is waiting for %s to go", pod.Name)
		e.Because = about(v, pod, explainPod)
		return
	}
	e.is(RolloutWaiting, "takes one pod at a time, and is waiting for %s to be available", pod.Name)
	if pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
		e.then("%s has an earlier template, and is not replaced while it is unavailable. If the present one mends it: %s", pod.Name, e.kubectl("delete pod %s", pod.Name))
	}
	e.blame(v, []*corev1.Pod{pod}, set.Spec.MinReadySeconds)
}
