// Package replicaset keeps the right number of pods for ReplicaSets and ReplicationControllers.
package replicaset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
)

// State is what a decision about one set rests on.
type State struct {
	// Set is the ReplicaSet, or a ReplicationController seen through AsReplicaSet.
	Set *appsv1.ReplicaSet
	// Pods are those that it controls.
	Pods []*corev1.Pod
	// Related returns the pods of every set with the same controller. It is asked only for a scale-down, and may be nil.
	Related func() []*corev1.Pod
	Now     time.Time
}

// Plan is what to do about a set.
type Plan struct {
	// Create is how many pods to add.
	Create int
	Delete []Surplus
	Status appsv1.ReplicaSetStatus
	// WakeAt is when the next ready pod becomes available.
	WakeAt time.Time
}

// Surplus is a pod that a scale-down removes.
type Surplus struct {
	Pod *corev1.Pod
	// Why is what set it apart from the next pod in line that stays. It is empty if none does.
	Why owned.Criterion
}

// Decide compares a set's active pods with its spec.
func Decide(s State) Plan {
	active := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool { return !podstatus.Active(pod) })
	var plan Plan
	plan.Status, plan.WakeAt = status(s.Set, active, s.Now)
	if s.Set.DeletionTimestamp != nil {
		return plan
	}
	if missing := int(ptr.Deref(s.Set.Spec.Replicas, 1)) - len(active); missing >= 0 {
		plan.Create = min(missing, owned.Burst)
	} else {
		plan.Delete = surplus(s, active, -missing)
	}
	return plan
}

func surplus(s State, active []*corev1.Pod, count int) []Surplus {
	order := owned.DeletionOrder{Now: s.Now, OnNode: map[string]int{}}
	if s.Related != nil {
		for _, pod := range s.Related() {
			if podstatus.Active(pod) {
				order.OnNode[pod.Spec.NodeName]++
			}
		}
	}
	sorted := order.Sorted(active)
	doomed := make([]Surplus, min(count, owned.Burst))
	for i := range doomed {
		doomed[i].Pod = sorted[i]
		if count < len(sorted) {
			_, doomed[i].Why = order.Compare(sorted[i], sorted[count])
		}
	}
	return doomed
}

func status(set *appsv1.ReplicaSet, active []*corev1.Pod, now time.Time) (status appsv1.ReplicaSetStatus, wakeAt time.Time) {
	status = appsv1.ReplicaSetStatus{Replicas: int32(len(active)), ObservedGeneration: set.Generation, Conditions: set.Status.Conditions}
	fullyLabelled := labels.SelectorFromValidatedSet(set.Spec.Template.Labels)
	for _, pod := range active {
		if fullyLabelled.Matches(labels.Set(pod.Labels)) {
			status.FullyLabeledReplicas++
		}
		if podstatus.Ready(pod) {
			status.ReadyReplicas++
		}
		available, at := podstatus.Available(pod, set.Spec.MinReadySeconds, now)
		if available {
			status.AvailableReplicas++
		}
		wakeAt = timing.Sooner(wakeAt, at)
	}
	return status, wakeAt
}

// StatusAfter returns the status to report once the plan has been carried out with the given result.
// The first failure stays on show until a sync succeeds, so retries write nothing.
func (p Plan) StatusAfter(err error, now time.Time) appsv1.ReplicaSetStatus {
	status := p.Status
	isFailure := func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure }
	switch {
	case err == nil:
		status.Conditions = slices.DeleteFunc(slices.Clone(status.Conditions), isFailure)
	case !slices.ContainsFunc(status.Conditions, isFailure):
		reason := "FailedCreate"
		if len(p.Delete) > 0 {
			reason = "FailedDelete"
		}
		status.Conditions = append(slices.Clone(status.Conditions), appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue,
			Reason: reason, Message: err.Error(), LastTransitionTime: metav1.NewTime(now),
		})
	}
	return status
}
