package disruption

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newBudget(t *testing.T, spec, status string) *policyv1.PodDisruptionBudget {
	t.Helper()
	var budget policyv1.PodDisruptionBudget
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: web}, spec: {selector: {}, %s}, status: {%s}}", spec, status), &budget); err != nil {
		t.Fatal(err)
	}
	return &budget
}

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}

// newPods makes a pod for each letter: Ready, Unready, Terminating, Pending,
// Bare, of the Old ReplicaSet, or of one that is Gone.
func newPods(letters string) (pods []*corev1.Pod) {
	for i, letter := range letters {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i), OwnerReferences: ownedBy("ReplicaSet", "new"), CreationTimestamp: metav1.NewTime(now.Add(-time.Hour))},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
		switch letter {
		case 'U':
			pod.Status.Conditions = nil
		case 'P':
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
		case 'T':
			pod.DeletionTimestamp = &metav1.Time{Time: now}
		case 'B':
			pod.OwnerReferences = nil
		case 'O':
			pod.OwnerReferences = ownedBy("ReplicaSet", "old")
		case 'G':
			pod.OwnerReferences = ownedBy("ReplicaSet", "gone")
		}
		pods = append(pods, pod)
	}
	return pods
}

// deployment is in mid-rollout: it wants five pods, and its ReplicaSets together want more.
func deployment(_ string, owner *metav1.OwnerReference) (*Workload, error) {
	set := func(name string) metav1.Object {
		return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), OwnerReferences: ownedBy("Deployment", "web")}, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(4))}}
	}
	all := map[string]metav1.Object{
		"new": set("new"), "old": set("old"),
		"web": &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{UID: "web"}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(5))}},
	}
	return Resolve(owner, func(_, name string) metav1.Object { return all[name] }), nil
}

func TestStatus(t *testing.T) {
	for _, test := range []struct{ spec, pods, want string }{
		{"minAvailable: 2", "RRR", "3 expected, 3 of 2 healthy, 1 allowed: SufficientPods"},
		{"minAvailable: 2", "BBUT", "4 expected, 2 of 2 healthy, 0 allowed: InsufficientPods"},
		{"minAvailable: 0", "", "0 expected, 0 of 0 healthy, 0 allowed: InsufficientPods"},
		{"minAvailable: 50%", "RRRR", "5 expected, 4 of 3 healthy, 1 allowed: SufficientPods"},
		{"maxUnavailable: 30%", "RRRRR", "5 expected, 5 of 3 healthy, 2 allowed: SufficientPods"},
		{"maxUnavailable: 1", "RRROOO", "5 expected, 6 of 4 healthy, 2 allowed: SufficientPods"},
		{"maxUnavailable: 9", "RR", "5 expected, 2 of 0 healthy, 2 allowed: SufficientPods"},
		{"maxUnavailable: 1", "BB", "0 expected, 2 of 0 healthy, 0 allowed: InsufficientPods"},
		{"maxUnavailable: 1", "RG", `0 expected, 0 of 0 healthy, 0 allowed: SyncFailed found no controllers for pod "web-1"`},
		{"", "RR", "0 expected, 2 of 0 healthy, 0 allowed: InsufficientPods"},
	} {
		s := Assess(newBudget(t, test.spec, "disruptionsAllowed: 7"), newPods(test.pods), deployment, now).Budget.Status
		got := fmt.Sprintf("%d expected, %d of %d healthy, %d allowed: %s %s", s.ExpectedPods, s.CurrentHealthy, s.DesiredHealthy, s.DisruptionsAllowed, s.Conditions[0].Reason, s.Conditions[0].Message)
		if strings.TrimSpace(got) != test.want {
			t.Errorf("%q with pods %s:\ngot  %s\nwant %s", test.spec, test.pods, got, test.want)
		}
	}
}

func TestGrantedEvictionCountsUntilItHappensOrLapses(t *testing.T) {
	pods := newPods("RRR")
	budget := Spend(Assess(newBudget(t, "minAvailable: 2", ""), pods, deployment, now).Budget, "web-0", now)
	if v := Decide(pods[1], []*policyv1.PodDisruptionBudget{budget}); v.Reason != BudgetSpent {
		t.Errorf("a second eviction is %s", v.Reason)
	}
	if a := Assess(budget, pods, deployment, now.Add(time.Minute)); a.Budget.Status.DisruptionsAllowed != 0 || !a.RecheckAt.Equal(now.Add(ConfirmWithin)) {
		t.Errorf("before the deletion is seen: %+v, recheck at %s", a.Budget.Status, a.RecheckAt)
	}
	if a := Assess(budget, pods, deployment, now.Add(ConfirmWithin)); a.Budget.Status.DisruptionsAllowed != 1 || len(a.NotDeleted) != 1 {
		t.Errorf("when no deletion came: %+v, %d not deleted", a.Budget.Status, len(a.NotDeleted))
	}
	// A StatefulSet may replace the pod before the deletion is seen, even within the same second.
	for _, test := range []struct {
		created, assessed time.Duration
		allowed           int32
	}{{time.Second, time.Second, 1}, {0, time.Second, 0}, {0, sameSecondDoubt, 1}} {
		pods[0].CreationTimestamp.Time = now.Add(test.created)
		if a := Assess(budget, pods, deployment, now.Add(test.assessed)); a.Budget.Status.DisruptionsAllowed != test.allowed || len(a.NotDeleted) > 0 {
			t.Errorf("%+v: %+v", test, a.Budget.Status)
		}
	}
}

func TestEviction(t *testing.T) {
	const tight, short = "currentHealthy: 2, desiredHealthy: 2", "currentHealthy: 1, desiredHealthy: 2"
	for _, test := range []struct {
		pod, spec, status string
		want              Reason
	}{
		{"R", "", "disruptionsAllowed: 1", WithinBudget},
		{"R", "", tight, BudgetSpent},
		{"R", "unhealthyPodEvictionPolicy: AlwaysAllow", tight, BudgetSpent},
		{"R", "", "disruptionsAllowed: -1", BudgetNegative},
		{"R", "", "disruptionsAllowed: 1, observedGeneration: -1", BudgetStale},
		{"P", "", short, NotRunning},
		{"T", "", short, NotRunning},
		{"U", "", tight, Unhealthy},
		{"U", "", short, BudgetSpent},
		{"U", "", "", BudgetSpent},
		{"U", "unhealthyPodEvictionPolicy: AlwaysAllow", short, Unhealthy},
	} {
		v := Decide(newPods(test.pod)[0], []*policyv1.PodDisruptionBudget{newBudget(t, test.spec, test.status)})
		if refused := strings.HasPrefix(string(test.want), "Budget"); v.Reason != test.want || (v.Err() != nil) != refused {
			t.Errorf("%+v: got %s, %v", test, v.Reason, v.Err())
		}
	}
}

func TestWhichBudgetsApply(t *testing.T) {
	pod, all := newPods("R")[0], newBudget(t, "", "currentHealthy: 1, desiredHealthy: 2")
	none, elsewhere := all.DeepCopy(), all.DeepCopy()
	none.Spec.Selector, elsewhere.Namespace = nil, "other"
	if v := Decide(pod, []*policyv1.PodDisruptionBudget{none, elsewhere}); v.Reason != NoBudget {
		t.Errorf("with budgets that do not select it: %s", v.Reason)
	}
	if err := Decide(pod, []*policyv1.PodDisruptionBudget{all, all}).Err(); !apierrors.IsInternalError(err) {
		t.Errorf("with two budgets: %v", err)
	}
	err := Decide(pod, []*policyv1.PodDisruptionBudget{none, all}).Err()
	if cause, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); !apierrors.IsTooManyRequests(err) ||
		cause.Message != "The disruption budget web needs 2 healthy pods and has 1 currently" {
		t.Errorf("with one: %v, because %q", err, cause.Message)
	}
}
