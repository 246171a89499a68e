package explain

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/controller/replicaset"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
	"github.com/coracle/coracle/internal/view"
)

// The causes that workloads share.
const (
	// PodsRefused is a workload whose pods the API server will not admit.
	PodsRefused Cause = "PodsRefused"
	// PodsUnavailable has all its pods, but some are not available.
	PodsUnavailable Cause = "PodsUnavailable"
	// RolloutWaiting cannot take its next step until a pod has become available or has stopped.
	RolloutWaiting Cause = "RolloutWaiting"
	// RolloutHeld is kept from updating by its own spec: a pause, a partition or the OnDelete strategy.
	RolloutHeld Cause = "RolloutHeld"
	// Reconciling has a step that its controller is about to take.
	Reconciling Cause = "Reconciling"
)

// childrenOf lists the objects that an owner controls.
func childrenOf[T view.Object](v *view.View, owner metav1.Object) ([]T, bool) {
	all, ok := view.List[T](v, owner.GetNamespace())
	return slices.DeleteFunc(slices.Clone(all), func(child T) bool { return !metav1.IsControlledBy(child, owner) }), ok
}

// podsOf is how a workload's explanation begins. It says false if that is already the whole of it.
func (e *Explanation) podsOf(v *view.View, owner metav1.Object) ([]*corev1.Pod, bool) {
	pods, ok := childrenOf[*corev1.Pod](v, owner)
	if e.heldByFinalizers(v, owner) {
		if len(pods) > 0 {
			e.Because = about(v, pods[0], explainPod)
		}
		return nil, false
	}
	if !ok {
		e.is(Unknown, "cannot be explained without its pods")
	}
	return pods, ok
}

// blame goes on to the pod that is furthest from available. If all only need more time, it says how much.
func (e *Explanation) blame(v *view.View, pods []*corev1.Pod, minReadySeconds int32) {
	unready := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podstatus.Active(pod) || podstatus.Ready(pod) })
	if len(unready) > 0 {
		sorted := owned.DeletionOrder{Now: v.Now}.Sorted(unready)
		e.show("Pods", "Not Ready: %s.", some(view.Names(sorted)))
		e.Because = about(v, sorted[0], explainPod)
		return
	}
	var soonest time.Time
	for _, pod := range pods {
		_, at := podstatus.Available(pod, minReadySeconds, v.Now)
		soonest = timing.Sooner(soonest, at)
	}
	if !soonest.IsZero() {
		e.then("A pod is available once it has been Ready for minReadySeconds, which is %d. The next will be at %s.", minReadySeconds, when(soonest, v.Now))
		return
	}
	e.blameStopping(v, pods)
}

// blameStopping goes on to a pod that is deleted and still there.
func (e *Explanation) blameStopping(v *view.View, pods []*corev1.Pod) {
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && !podstatus.Finished(pod) }); i >= 0 {
		e.Because = about(v, pods[i], explainPod)
	}
}

func (e *Explanation) refused(missing int, message string) {
	e.is(PodsRefused, "lacks %s, because the API server refuses to create any more: %s", count(missing, "pod"), message)
	e.then("Its controller keeps trying, with a wait that doubles up to about 17 minutes. Any change to it brings the next try forward.")
}

// aboutToCreate explains missing pods for a kind that reports a refusal only in its events.
func (e *Explanation) aboutToCreate(v *view.View, owner metav1.Object, missing int) {
	if event := eventsOf(v, owner).latest("FailedCreate", "SuccessfulCreate"); event != nil && event.Reason == "FailedCreate" {
		e.refused(missing, event.Message)
		e.show("Events", "%s", quote(event, v.Now))
		return
	}
	e.is(Reconciling, "lacks %s, which its controller is about to create", count(missing, "pod"))
}

func explainReplicationController(v *view.View, rc *corev1.ReplicationController, e *Explanation) {
	explainReplicaSet(v, replicaset.AsReplicaSet(rc), e)
}

func explainReplicaSet(v *view.View, set *appsv1.ReplicaSet, e *Explanation) {
	pods, ok := e.podsOf(v, set)
	if !ok {
		return
	}
	plan, wanted := replicaset.Decide(replicaset.State{Set: set, Pods: pods, Now: v.Now}), *set.Spec.Replicas
	failure := slices.IndexFunc(set.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure })
	switch has := plan.Status; {
	case plan.Create > 0 && failure >= 0:
		e.refused(int(wanted-has.Replicas), set.Status.Conditions[failure].Message)
	case has.Replicas != wanted:
		e.is(Reconciling, "has %s and wants %d, which its controller is about to mend", count(has.Replicas, "pod"), wanted)
	case has.AvailableReplicas < wanted:
		e.is(PodsUnavailable, "has %d of its %s available", has.AvailableReplicas, count(wanted, "pod"))
		e.blame(v, pods, set.Spec.MinReadySeconds)
	default:
		e.is(Healthy, "has the %s that it wants, and none is unavailable", count(wanted, "pod"))
	}
}
