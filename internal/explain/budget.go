package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/internal/disruption"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/view"
)

// The causes of a budget that allows no eviction.
const (
	BudgetTooTight  Cause = "BudgetTooTight"
	BudgetSpent     Cause = "BudgetSpent"
	BudgetOverlaps  Cause = "BudgetOverlaps"
	BudgetUncounted Cause = "BudgetUncounted"
)

// explainBudget goes by the budget's status, as the eviction API does.
func explainBudget(v *view.View, budget *policyv1.PodDisruptionBudget, e *Explanation) {
	all, ok := view.List[*corev1.Pod](v, budget.Namespace)
	selector, status := disruption.Selector(budget), budget.Status
	pods := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	unhealthy := slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
		return !podstatus.Finished(pod) && (!podstatus.Ready(pod) || pod.DeletionTimestamp != nil)
	})
	rule := "neither minAvailable nor maxUnavailable"
	if budget.Spec.MinAvailable != nil {
		rule = fmt.Sprintf("minAvailable %s", budget.Spec.MinAvailable)
	} else if budget.Spec.MaxUnavailable != nil {
		rule = fmt.Sprintf("maxUnavailable %s", budget.Spec.MaxUnavailable)
	}
	e.show("Arithmetic", "With %s and %s expected, %d must stay healthy. %d are, which leaves %d to evict.",
		rule, count(status.ExpectedPods, "pod"), status.DesiredHealthy, status.CurrentHealthy, status.DisruptionsAllowed)
	switch allowed := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition); {
	case ok && len(pods) == 0:
		e.is(SelectorMismatch, "selects no pods, so it protects nothing and blocks nothing")
	case e.overlaps(v, pods):
	case allowed != nil && allowed.Reason == policyv1.SyncFailedReason:
		e.is(BudgetUncounted, "allows no eviction, because its pods cannot be counted: %s", allowed.Message)
	case status.ObservedGeneration < budget.Generation:
		e.is(BudgetUncounted, "allows no eviction until its controller has caught up with its last change")
	case status.DisruptionsAllowed > 0:
		e.is(Healthy, "allows %s now", count(status.DisruptionsAllowed, "eviction"))
	case budget.Spec.MinAvailable == nil && budget.Spec.MaxUnavailable == nil:
		e.is(BudgetUncounted, "allows no eviction, because it sets %s", rule)
		e.then("Set one of them.")
	case status.ExpectedPods == 0:
		e.is(BudgetUncounted, "allows no eviction, because %s needs the size of a workload, and its pods belong to none", rule)
		e.then("For pods with no controller, give minAvailable as a number.")
	case status.DesiredHealthy >= status.ExpectedPods:
		e.is(BudgetTooTight, "allows no eviction even when every pod is healthy, because %s needs %d of its %s", rule, status.DesiredHealthy, count(status.ExpectedPods, "pod"))
		e.then("A drain waits for ever. Run more replicas, or loosen the budget to maxUnavailable 1.")
	default:
		e.is(BudgetSpent, "allows no eviction now, because only %d of its %s are healthy and it needs %d", status.CurrentHealthy, count(status.ExpectedPods, "pod"), status.DesiredHealthy)
		e.then("It allows one as soon as %d are Ready.", status.DesiredHealthy+1)
		if unhealthy >= 0 {
			e.Because = about(v, pods[unhealthy], explainPod)
		}
	}
}

func (e *Explanation) overlaps(v *view.View, pods []*corev1.Pod) bool {
	budgets, _ := view.List[*policyv1.PodDisruptionBudget](v, e.Namespace)
	for _, pod := range pods {
		if verdict := disruption.Decide(pod, budgets); verdict.Reason == disruption.SeveralBudgets {
			e.is(BudgetOverlaps, "shares pod %s with another budget, and a pod under several (%s) can never be evicted", pod.Name, some(view.Names(verdict.Budgets)))
			e.then("Change the selectors so that each pod has one budget.")
			return true
		}
	}
	return false
}
