package daemonset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	pt "github.com/coracle/coracle/internal/controller/podtest"
)

// pod is named for its revision and node, as in "old-a".
func pod(name string, changes ...pt.Change) *corev1.Pod {
	hash, node, _ := strings.Cut(name, "-")
	return pt.Pod(name, append([]pt.Change{pt.On(node[:1]), pt.Label(appsv1.DefaultDaemonSetUniqueLabelKey, hash)}, changes...)...)
}

func TestDecide(t *testing.T) {
	type pods = []*corev1.Pod
	taint := func(key string, effect corev1.TaintEffect) func(*State) {
		return func(s *State) { s.Nodes[0].Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} }
	}
	limits := func(surge, unavailable string) func(*State) {
		return func(s *State) {
			s.Set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
		}
	}
	b, c, failed := pod("new-b"), pod("new-c"), pt.Phase(corev1.PodFailed)
	old := pods{pod("old-a"), pod("old-b"), pod("old-c")}
	for name, test := range map[string]struct {
		pods   pods
		change func(*State)
		want   string
	}{
		"every node gets one":         {nil, nil, "+a +b +c"},
		"a cordon is tolerated":       {pods{b, c}, taint(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule), "+a"},
		"so is an unreachable node":   {pods{pod("new-a"), b, c}, taint(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute), ""},
		"NoSchedule gets no new pod":  {pods{b, c}, taint("x", corev1.TaintEffectNoSchedule), ""},
		"NoSchedule keeps its pod":    {pods{pod("new-a"), b, c}, taint("x", corev1.TaintEffectNoSchedule), ""},
		"NoExecute loses it":          {pods{pod("new-a"), b, c}, taint("x", corev1.TaintEffectNoExecute), "new-a:Misplaced"},
		"a selector removes the rest": {pods{b}, func(s *State) { s.Set.Spec.Template.Spec.NodeSelector = map[string]string{"name": "a"} }, "+a new-b:Misplaced"},
		"a pod for a lost node":       {pods{pod("new-a"), b, c, NewPod(&appsv1.DaemonSet{}, "new", "gone")}, nil, ":Misplaced"},
		"an unbound pod counts":       {pods{NewPod(&appsv1.DaemonSet{}, "new", "a"), b, c}, nil, ""},
		"a duplicate":                 {pods{pod("new-a2"), pod("new-a1"), b, c}, nil, "new-a2:Duplicate"},
		"a stopping pod is awaited":   {pods{pod("new-a", pt.Deleted), b, c}, nil, ""},
		"a failed pod":                {pods{pod("new-a", failed), b, c}, nil, "new-a:Failed"},
		"a failed pod in back-off":    {pods{pod("new-a", failed), b, c}, func(s *State) { s.RetryAt = map[string]time.Time{"a": pt.Now.Add(1)} }, ""},
		"one at a time":               {old, nil, "old-a:Outdated"},
		"a share rounds up":           {old, limits("0", "34%"), "old-a:Outdated old-b:Outdated"},
		"an unready new pod holds":    {pods{pod("new-a", pt.Unready), old[1], old[2]}, nil, ""},
		"a stopping old pod holds":    {pods{pod("old-a", pt.Deleted), old[1], old[2]}, nil, ""},
		"a broken old pod goes first": {pods{old[0], old[1], pod("old-c", pt.Unready)}, nil, "old-c:Outdated"},
		"OnDelete waits":              {old, func(s *State) { s.Set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType }, ""},
		"a surge adds first":          {old, limits("1", "0"), "+a"},
		"and keeps the old pod":       {append(pods{pod("new-a", pt.Unready)}, old...), limits("1", "0"), ""},
		"until the new is available":  {append(pods{pod("new-a")}, old...), limits("1", "0"), "old-a:Outdated"},
	} {
		s := State{Hash: "new", Pods: test.pods, Now: pt.Now, Set: &appsv1.DaemonSet{}}
		s.Set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateDaemonSetStrategyType
		for _, node := range []string{"a", "b", "c"} {
			s.Nodes = append(s.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node, Labels: map[string]string{"name": node}}})
		}
		if test.change != nil {
			test.change(&s)
		}
		plan, got := Decide(s), []string{}
		for _, node := range plan.Create {
			got = append(got, "+"+node)
		}
		for _, removal := range plan.Delete {
			got = append(got, fmt.Sprintf("%s:%s", removal.Pod.Name, removal.Why))
		}
		if got := strings.Join(got, " "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
