// Package budget keeps the status of PodDisruptionBudgets current, by the rules of package disruption.
package budget

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	policylisters "k8s.io/client-go/listers/policy/v1"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/disruption"
	"github.com/coracle/coracle/internal/podstatus"
)

type budgets struct {
	*controller.Loop
	client    kubernetes.Interface
	events    record.EventRecorder
	budgets   policylisters.PodDisruptionBudgetLister
	members   members
	workloads *workloads
}

// New returns the controllers of budgets' status and of disruptions that never happened.
func New(env controller.Env) []controller.Controller {
	informer, pods := env.Informers.Policy().V1().PodDisruptionBudgets(), env.Informers.Core().V1().Pods()
	b := &budgets{client: env.Client, events: env.Recorder("controllermanager"), budgets: informer.Lister()}
	b.members = members{pods: pods.Lister(), byBudget: map[controller.Key]roll{}}
	b.Loop = controller.NewLoop("disruption", 4, b.sync)
	controller.WatchKeys(b.Loop, informer.Informer())
	controller.Watch(b.Loop, pods.Informer(), b.podChanged)
	b.workloads = newWorkloads(env, b.Loop, b.workloadResized)
	return []controller.Controller{b, newStaleTargets(env)}
}

func (b *budgets) in(namespace string) []*policyv1.PodDisruptionBudget {
	// Listing a namespace of an informer cannot fail.
	all, _ := b.budgets.PodDisruptionBudgets(namespace).List(labels.Everything())
	return all
}

func (b *budgets) podChanged(old, cur *corev1.Pod) {
	if old != nil && cur != nil && countsTheSame(old, cur) {
		return
	}
	all := b.in(cmp.Or(cur, old).Namespace)
	for _, pod := range []*corev1.Pod{old, cur} {
		if pod == nil {
			continue
		}
		covering := disruption.Covering(pod, all)
		for _, budget := range covering {
			b.members.add(controller.KeyOf(budget), pod.Name)
			b.Add(controller.KeyOf(budget))
		}
		if pod == cur && len(covering) > 1 {
			first := slices.MinFunc(covering, func(a, b *policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
			b.events.Eventf(pod, corev1.EventTypeWarning, "MultiplePodDisruptionBudgets",
				"Pod %q/%q matches multiple PodDisruptionBudgets.  Chose %q arbitrarily.", pod.Namespace, pod.Name, first.Name)
		}
	}
}

func countsTheSame(a, b *corev1.Pod) bool {
	return a.UID == b.UID && podstatus.Ready(a) == podstatus.Ready(b) && (a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) &&
		maps.Equal(a.Labels, b.Labels) && controllerOf(a) == controllerOf(b)
}

func controllerOf(obj metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
		return owner.UID
	}
	return ""
}

// workloadResized queues the budgets that may count a workload's replicas.
func (b *budgets) workloadResized(namespace string, podLabels map[string]string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: podLabels}}
	for _, budget := range disruption.Covering(pod, b.in(pod.Namespace)) {
		b.Add(controller.KeyOf(budget))
	}
}

// recheckWorkloads is how soon a budget looks again for a workload that it cannot watch or did not find.
const recheckWorkloads = 30 * time.Second

func (b *budgets) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	budget, err := b.budgets.PodDisruptionBudgets(key.Namespace).Get(key.Name)
	if err != nil {
		b.members.forget(key)
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	pods := b.members.of(budget)
	unwatched := false
	a := disruption.Assess(budget, pods, func(namespace string, owner *metav1.OwnerReference) (*disruption.Workload, error) {
		unwatched = unwatched || !disruption.BuiltIn(owner)
		return b.workloads.find(ctx, namespace, owner)
	}, time.Now())
	if !equality.Semantic.DeepEqual(a.Budget.Status, budget.Status) {
		// The budget's resourceVersion makes this fail if an eviction has spent from it meanwhile.
		if _, err := b.client.PolicyV1().PodDisruptionBudgets(key.Namespace).UpdateStatus(ctx, a.Budget, metav1.UpdateOptions{}); err != nil {
			return time.Time{}, controller.IgnoreNotFound(err)
		}
		b.announce(a, len(pods))
	}
	if recheck := time.Now().Add(recheckWorkloads); (unwatched || a.Err != nil) && (a.RecheckAt.IsZero() || recheck.Before(a.RecheckAt)) {
		return recheck, nil
	}
	return a.RecheckAt, nil
}

func (b *budgets) announce(a disruption.Assessment, pods int) {
	budget := a.Budget
	switch {
	case pods == 0:
		b.events.Event(budget, corev1.EventTypeNormal, "NoPods", "No matching pods found")
	case a.Err != nil:
		b.events.Eventf(budget, corev1.EventTypeWarning, "CalculateExpectedPodCountFailed", "Failed to calculate the number of expected pods: %v", a.Err)
	case len(a.Unmanaged) > 0:
		b.events.Eventf(budget, corev1.EventTypeWarning, "UnmanagedPods", "Pods selected by this PodDisruptionBudget (selector: %v) were found to be unmanaged. "+
			"As a result, the status of the PDB cannot be calculated correctly, which may result in undefined behavior. "+
			`To account for these pods please set ".spec.minAvailable" field of the PDB to an integer value.`, budget.Spec.Selector)
	}
	for _, pod := range a.NotDeleted {
		b.events.Eventf(pod, corev1.EventTypeWarning, "NotDeleted", "Pod was expected by PDB %s/%s to be deleted but it wasn't", budget.Namespace, budget.Name)
	}
}
