package podgc

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	pt "github.com/coracle/coracle/internal/controller/podtest"
)

func TestDecide(t *testing.T) {
	node := func(ready corev1.ConditionStatus, taint string) *corev1.Node {
		return &corev1.Node{
			Spec:   corev1.NodeSpec{Taints: []corev1.Taint{{Key: taint}}},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
		}
	}
	forced := func(pod *corev1.Pod) { pod.DeletionGracePeriodSeconds = new(int64(0)) }
	for _, test := range []struct {
		pod  *corev1.Pod
		node *corev1.Node
		want Reason
	}{
		{pt.Pod("waiting", pt.On("")), nil, ""},
		{pt.Pod("deleted while waiting", pt.On(""), pt.Deleted, forced), nil, NeverPlaced},
		{pt.Pod("held by a finalizer", pt.Deleted, forced, pt.Phase(corev1.PodFailed)), nil, ""},
		{pt.Pod("on a removed node"), nil, NodeGone},
		{pt.Pod("on a lost node", pt.Deleted), node(corev1.ConditionUnknown, corev1.TaintNodeUnreachable), ""},
		{pt.Pod("out of service", pt.Deleted), node(corev1.ConditionUnknown, corev1.TaintNodeOutOfService), OutOfService},
		{pt.Pod("tolerating that"), node(corev1.ConditionUnknown, corev1.TaintNodeOutOfService), ""},
		{pt.Pod("on a tainted node that answers", pt.Deleted), node(corev1.ConditionTrue, corev1.TaintNodeOutOfService), ""},
	} {
		if got := Decide(test.pod, test.node); got != test.want {
			t.Errorf("a pod %s: got %q, want %q", test.pod.Name, got, test.want)
		}
	}
}

func TestExcessTakesEvictedThenOldest(t *testing.T) {
	newer := func(pod *corev1.Pod) { pod.CreationTimestamp.Time = pt.Now }
	recent, old, evicted := pt.Pod("a", newer), pt.Pod("b"), pt.Pod("c", newer, func(pod *corev1.Pod) { pod.Status.Reason = "Evicted" })
	pods := []*corev1.Pod{recent, old, evicted}
	if got := Excess(pods, 1); !slices.Equal(got, []*corev1.Pod{evicted, old}) {
		t.Errorf("with room for one, the excess is %v", got)
	}
	if got := Excess(pods, 5); len(got) > 0 {
		t.Errorf("with room for all, the excess is %v", got)
	}
}
