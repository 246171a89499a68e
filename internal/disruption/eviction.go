// Package disruption holds the rules of PodDisruptionBudgets: what a budget's
// status is, and whether a pod may be evicted. It has no clock and does no I/O,
// so the API server, the budget controller and a rehearsal all share it.
package disruption

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/apps/poddisruptionbudget"

	"github.com/coracle/coracle/internal/podstatus"
)

// maxUnconfirmed bounds a budget's list of evictions that the controller has yet to see.
const maxUnconfirmed = 2000

// Reason says why an eviction is allowed or refused.
type Reason string

// Reasons to allow an eviction.
const (
	// NotRunning is a pod that is pending, finished or already being deleted.
	NotRunning Reason = "NotRunning"
	// NoBudget is a pod that no budget selects.
	NoBudget Reason = "NoBudget"
	// Unhealthy is an unready pod that its budget's unhealthyPodEvictionPolicy lets go.
	Unhealthy Reason = "Unhealthy"
	// WithinBudget uses up one of the budget's disruptions: see Spend.
	WithinBudget Reason = "WithinBudget"
)

// Reasons to refuse an eviction.
const (
	// SeveralBudgets is a pod that more than one budget selects.
	SeveralBudgets Reason = "SeveralBudgets"
	// BudgetStale is a budget whose status is older than its spec.
	BudgetStale Reason = "BudgetStale"
	// BudgetNegative is a budget whose status allows fewer than no disruptions.
	BudgetNegative Reason = "BudgetNegative"
	// TooManyUnconfirmed is a budget whose controller has fallen far behind.
	TooManyUnconfirmed Reason = "TooManyUnconfirmed"
	// BudgetSpent is a budget that allows no more disruptions.
	BudgetSpent Reason = "BudgetSpent"
)

// Verdict is the answer to one eviction.
type Verdict struct {
	Reason Reason
	// Budgets select the pod. There is exactly one unless the reason is
	// NotRunning, NoBudget or SeveralBudgets.
	Budgets []*policyv1.PodDisruptionBudget
}

// Decide says whether pod may be evicted. budgets may include some that do not select it.
//
// NotRunning and Unhealthy rest on the pod's status, so the deletion that
// follows them must be conditional on the pod's resourceVersion.
func Decide(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) Verdict {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending || podstatus.Finished(pod) {
		return Verdict{Reason: NotRunning}
	}
	switch covering := Covering(pod, budgets); len(covering) {
	case 0:
		return Verdict{Reason: NoBudget}
	case 1:
		return Verdict{Reason: decide(pod, covering[0]), Budgets: covering}
	default:
		return Verdict{Reason: SeveralBudgets, Budgets: covering}
	}
}

func decide(pod *corev1.Pod, budget *policyv1.PodDisruptionBudget) Reason {
	status := &budget.Status
	policy := budget.Spec.UnhealthyPodEvictionPolicy
	alwaysAllow := policy != nil && *policy == policyv1.AlwaysAllow
	undisrupted := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	switch {
	case !podstatus.Ready(pod) && (alwaysAllow || undisrupted):
		return Unhealthy
	case status.ObservedGeneration < budget.Generation:
		return BudgetStale
	case status.DisruptionsAllowed < 0:
		return BudgetNegative
	case len(status.DisruptedPods) > maxUnconfirmed:
		return TooManyUnconfirmed
	case status.DisruptionsAllowed == 0:
		return BudgetSpent
	}
	return WithinBudget
}

// Err is the API's answer to a refused eviction, and nil for an allowed one.
func (v Verdict) Err() error {
	switch v.Reason {
	case SeveralBudgets:
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status:  metav1.StatusFailure,
			Code:    http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	case BudgetStale:
		return violation(10, "The disruption budget %s is still being processed by the server.", v.Budgets[0].Name)
	case BudgetNegative:
		return v.forbidden("pdb disruptions allowed is negative")
	case TooManyUnconfirmed:
		return v.forbidden("DisruptedPods map too big - too many evictions not confirmed by PDB controller")
	case BudgetSpent:
		budget := v.Budgets[0]
		return violation(0, "The disruption budget %s needs %d healthy pods and has %d currently",
			budget.Name, budget.Status.DesiredHealthy, budget.Status.CurrentHealthy)
	}
	return nil
}

func (v Verdict) forbidden(cause string) error {
	return apierrors.NewForbidden(policyv1.Resource("poddisruptionbudget"), v.Budgets[0].Name, errors.New(cause))
}

func violation(retrySeconds int, format string, args ...any) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retrySeconds)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: fmt.Sprintf(format, args...)}}
	return err
}

// Spend returns a copy of budget that has paid for the eviction of pod. Storing
// its status, under its resourceVersion and before the pod is deleted, is what
// keeps concurrent evictions within the budget.
func Spend(budget *policyv1.PodDisruptionBudget, pod string, now time.Time) *policyv1.PodDisruptionBudget {
	budget = budget.DeepCopy()
	budget.Status.DisruptionsAllowed--
	if budget.Status.DisruptedPods == nil {
		budget.Status.DisruptedPods = map[string]metav1.Time{}
	}
	budget.Status.DisruptedPods[pod] = metav1.NewTime(now)
	poddisruptionbudget.UpdateDisruptionAllowedCondition(budget)
	return budget
}

// Covering returns those of budgets that select pod.
func Covering(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) []*policyv1.PodDisruptionBudget {
	var covering []*policyv1.PodDisruptionBudget
	for _, budget := range budgets {
		if budget.Namespace == pod.Namespace && Selector(budget).Matches(labels.Set(pod.Labels)) {
			covering = append(covering, budget)
		}
	}
	return covering
}

// Selector selects a budget's pods within its namespace. An empty selector
// selects them all; a missing or invalid one selects none.
func Selector(budget *policyv1.PodDisruptionBudget) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
