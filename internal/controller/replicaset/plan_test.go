package replicaset

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller/owned"
	pt "github.com/coracle/coracle/internal/controller/podtest"
)

func set(replicas int32) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: &replicas}}
}

func TestScaleDownOrder(t *testing.T) {
	restarted := func(pod *corev1.Pod) { pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 2}} }
	young := func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.NewTime(pt.Now.Add(-time.Minute)) }
	cheap := pt.Annotation(corev1.PodDeletionCost, "-1")
	// Each pod that stays would lose by the next criterion, and by its UID.
	for why, pods := range map[owned.Criterion][2]*corev1.Pod{
		owned.Unscheduled:  {pt.Pod("stays", pt.Phase(corev1.PodPending)), pt.Pod("z", pt.On(""))},
		owned.NotRunning:   {pt.Pod("stays", pt.Unready, cheap), pt.Pod("z", pt.Phase(corev1.PodPending))},
		owned.NotReady:     {pt.Pod("stays", cheap), pt.Pod("z", pt.Unready)},
		owned.DeletionCost: {pt.Pod("stays", pt.On("crowded")), pt.Pod("z", cheap)},
		owned.CrowdedNode:  {pt.Pod("stays", pt.ReadyFor(time.Second)), pt.Pod("z", pt.On("crowded"))},
		owned.ReadyLatest:  {pt.Pod("stays", restarted), pt.Pod("z", pt.ReadyFor(time.Minute))},
		owned.MoreRestarts: {pt.Pod("stays", young), pt.Pod("z", restarted)},
		owned.Newest:       {pt.Pod("stays"), pt.Pod("z", young)},
		owned.Tied:         {pt.Pod("stays", pt.ReadyFor(time.Hour-time.Second)), pt.Pod("a")},
	} {
		related := func() []*corev1.Pod { return []*corev1.Pod{pods[0], pods[1], pt.Pod("older-set", pt.On("crowded"))} }
		plan := Decide(State{Set: set(1), Pods: pods[:], Related: related, Now: pt.Now})
		if len(plan.Delete) != 1 || plan.Delete[0] != (Surplus{pods[1], why}) {
			t.Errorf("%s: the plan deletes %v", why, plan.Delete)
		}
	}
}

func TestOnlyActivePodsCount(t *testing.T) {
	rs := set(4)
	rs.Spec.MinReadySeconds = 30
	plan := Decide(State{Set: rs, Now: pt.Now, Pods: []*corev1.Pod{
		pt.Pod("available"), pt.Pod("new", pt.ReadyFor(10*time.Second)), pt.Pod("going", pt.Deleted), pt.Pod("evicted", pt.Phase(corev1.PodFailed)),
	}})
	if s := plan.Status; plan.Create != 2 || s.Replicas != 2 || s.ReadyReplicas != 2 || s.AvailableReplicas != 1 {
		t.Errorf("create %d, status %+v", plan.Create, s)
	}
	if want := pt.Now.Add(20 * time.Second); !plan.WakeAt.Equal(want) {
		t.Errorf("wakes at %v, want %v", plan.WakeAt, want)
	}
}

func TestCreationIsBounded(t *testing.T) {
	huge := set(1 << 30)
	if plan := Decide(State{Set: huge}); plan.Create != owned.Burst {
		t.Errorf("a huge set creates %d pods at once", plan.Create)
	}
	huge.DeletionTimestamp = &metav1.Time{}
	if plan := Decide(State{Set: huge}); plan.Create != 0 {
		t.Errorf("a deleted set creates %d pods", plan.Create)
	}
}

func TestFirstFailureStaysUntilSuccess(t *testing.T) {
	rs := set(1)
	for _, message := range []string{"first", "second"} {
		rs.Status = Decide(State{Set: rs}).StatusAfter(errors.New(message), pt.Now)
		if c := rs.Status.Conditions; len(c) != 1 || c[0].Reason != "FailedCreate" || c[0].Message != "first" {
			t.Fatalf("after the %s failure: %+v", message, c)
		}
	}
	if c := Decide(State{Set: rs}).StatusAfter(nil, pt.Now).Conditions; len(c) != 0 {
		t.Errorf("after a success: %+v", c)
	}
}
