package disruption

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/component-helpers/apps/poddisruptionbudget"

	"github.com/coracle/coracle/internal/podstatus"
)

// ConfirmWithin is how long an evicted pod may go undeleted before its
// eviction is taken to have failed.
const ConfirmWithin = 2 * time.Minute

// A budget records an eviction by name and second, so a pod that was created in
// that second may be the evicted one or a StatefulSet's replacement for it. If it
// is still there after sameSecondDoubt, it is taken for the replacement.
const sameSecondDoubt = 10 * time.Second

// Assessment is a budget's present state.
type Assessment struct {
	// Budget is a copy with its status brought up to date.
	Budget *policyv1.PodDisruptionBudget
	// Err is why the expected number of pods is not known. The budget then allows nothing.
	Err error
	// Unmanaged are pods with no controller, which a budget that needs its workloads' size cannot count.
	Unmanaged []*corev1.Pod
	// NotDeleted are pods whose eviction was granted and never happened.
	NotDeleted []*corev1.Pod
	// RecheckAt, if not zero, is when the next unconfirmed eviction lapses.
	RecheckAt time.Time
}

// Assess works out a budget's status from the pods that it selects.
func Assess(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod, workloads Workloads, now time.Time) Assessment {
	a := Assessment{Budget: budget.DeepCopy()}
	status := &a.Budget.Status
	expected, desired, err := a.expect(pods, workloads)
	if err != nil {
		a.Err, status.DisruptionsAllowed = err, 0
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.SyncFailedReason,
			Message: err.Error(), ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now),
		})
		return a
	}
	*status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, ExpectedPods: expected, DesiredHealthy: desired, Conditions: status.Conditions,
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && !a.awaitsDeletion(pod, budget.Status.DisruptedPods, now) && podstatus.Ready(pod) {
			status.CurrentHealthy++
		}
	}
	if expected > 0 {
		status.DisruptionsAllowed = max(0, status.CurrentHealthy-desired)
	}
	poddisruptionbudget.UpdateDisruptionAllowedCondition(a.Budget)
	return a
}

// awaitsDeletion carries over the record of a pod whose eviction was granted a short while ago.
func (a *Assessment) awaitsDeletion(pod *corev1.Pod, granted map[string]metav1.Time, now time.Time) bool {
	at, found := granted[pod.Name]
	if !found || pod.CreationTimestamp.Unix() > at.Unix() {
		return false
	}
	lapses, doubtful := at.Add(ConfirmWithin), pod.CreationTimestamp.Unix() == at.Unix()
	if doubtful {
		lapses = at.Add(sameSecondDoubt)
	}
	if !now.Before(lapses) {
		if !doubtful {
			a.NotDeleted = append(a.NotDeleted, pod)
		}
		return false
	}
	if a.Budget.Status.DisruptedPods == nil {
		a.Budget.Status.DisruptedPods = map[string]metav1.Time{}
	}
	a.Budget.Status.DisruptedPods[pod.Name] = at
	if a.RecheckAt.IsZero() || lapses.Before(a.RecheckAt) {
		a.RecheckAt = lapses
	}
	return true
}

// expect returns how many pods there should be, and how many must stay healthy. Percentages round up.
func (a *Assessment) expect(pods []*corev1.Pod, workloads Workloads) (expected, desired int32, err error) {
	spec := a.Budget.Spec
	limit := spec.MaxUnavailable
	if limit == nil {
		if limit = spec.MinAvailable; limit == nil {
			return 0, 0, nil
		}
		if limit.Type == intstr.Int {
			return int32(len(pods)), limit.IntVal, nil
		}
	}
	if expected, err = a.replicas(pods, workloads); err != nil {
		return 0, 0, err
	}
	scaled, err := intstr.GetScaledValueFromIntOrPercent(limit, int(expected), true)
	if spec.MaxUnavailable != nil {
		return expected, max(0, expected-int32(scaled)), err
	}
	return expected, int32(scaled), err
}

// replicas adds up the sizes of the pods' workloads.
func (a *Assessment) replicas(pods []*corev1.Pod, workloads Workloads) (total int32, err error) {
	asked, counted := map[types.UID]bool{}, map[types.UID]bool{}
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner == nil {
			a.Unmanaged = append(a.Unmanaged, pod)
			continue
		}
		if asked[owner.UID] {
			continue
		}
		asked[owner.UID] = true
		workload, err := workloads(pod.Namespace, owner)
		if err != nil {
			return 0, err
		}
		if workload == nil {
			return 0, fmt.Errorf("found no controllers for pod %q", pod.Name)
		}
		if !counted[workload.UID] {
			counted[workload.UID] = true
			total += workload.Replicas
		}
	}
	return total, nil
}
