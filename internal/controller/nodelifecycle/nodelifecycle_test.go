package nodelifecycle

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/timescale"
)

func newNode(name, zone string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

// timeline runs a tracker for five minutes of upstream's time, looking at a node
// only when the tracker asks. Node i is silent from second silentFrom[i], if it has one.
func timeline(scale timescale.Scale, nodes int, silentFrom ...int) (log []string) {
	t, start := newTracker(scale), time.Unix(1e9, 0)
	wake := map[string]time.Time{}
	observe := func(node *corev1.Node, now time.Time) {
		for _, name := range append(t.observe(node.Name, node, now), node.Name) {
			wake[name] = now
		}
	}
	for i := range nodes {
		observe(newNode(fmt.Sprint(i), "a", corev1.ConditionTrue), start)
	}
	for second := range 300 {
		now := start.Add(scale.Of(time.Duration(second) * time.Second))
		for i := range nodes {
			name := fmt.Sprint(i)
			if now.Sub(start)%scale.LeaseRenewal() == 0 && (i >= len(silentFrom) || second <= silentFrom[i]) {
				t.hear(name, now)
			}
			for !wake[name].IsZero() && !now.Before(wake[name]) {
				p := t.plan(name, now)
				wake[name] = p.wakeAt
				node := p.node.DeepCopy()
				node.Spec.Taints = Taints(node, p.evict, now)
				switch {
				case p.silent:
					log = append(log, fmt.Sprintf("%ds %s Unknown", second, name))
					observe(Silenced(node, now), now)
				case evicting(node) != evicting(p.node):
					log = append(log, fmt.Sprintf("%ds %s evicts=%t", second, name, p.evict))
					observe(node, now)
				}
			}
		}
	}
	return log
}

func TestFailureTimelines(t *testing.T) {
	for name, test := range map[string]struct {
		nodes      int
		silentFrom []int
		want       []string
	}{
		"healthy nodes":                   {3, nil, nil},
		"one node":                        {3, []int{20}, []string{"70s 0 Unknown", "75s 0 evicts=true"}},
		"two take turns":                  {3, []int{0, 0}, []string{"50s 0 Unknown", "50s 1 Unknown", "55s 0 evicts=true", "65s 1 evicts=true"}},
		"most of a small zone":            {4, []int{0, 0, 0}, []string{"50s 0 Unknown", "50s 1 Unknown", "50s 2 Unknown"}},
		"every node, one after the other": {2, []int{0, 10}, []string{"50s 0 Unknown", "55s 0 evicts=true", "60s 1 Unknown", "61s 0 evicts=false"}},
	} {
		for _, scale := range []timescale.Scale{0, 10} {
			if got := timeline(scale, test.nodes, test.silentFrom...); !slices.Equal(got, test.want) {
				t.Errorf("%s at scale %v:\ngot  %q\nwant %q", name, scale, got, test.want)
			}
		}
	}
}

func TestPace(t *testing.T) {
	for _, test := range []struct {
		down, up, elsewhere int
		want                Pace
	}{
		{2, 1, 0, Normal}, {3, 3, 0, Normal}, {3, 2, 0, Halted}, {28, 22, 0, Halted}, {29, 22, 0, Slow}, {5, 0, 1, Normal}, {5, 0, 0, Withdrawn},
	} {
		var zones Zones
		down, excluded := newNode("n", "a", corev1.ConditionUnknown), newNode("n", "a", corev1.ConditionTrue)
		excluded.Labels[excludeLabel] = ""
		zones.Add(down, test.down)
		zones.Add(newNode("n", "a", corev1.ConditionTrue), test.up)
		zones.Add(newNode("n", "b", corev1.ConditionTrue), test.elsewhere)
		zones.Add(excluded, 100)
		if got := zones.Pace(down); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestTaintsFollowConditionsAndSpareTheUsers(t *testing.T) {
	node := newNode("n", "a", corev1.ConditionFalse)
	node.Spec.Taints = []corev1.Taint{
		{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute},
		{Key: "mine", Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
	}
	var got []string
	for _, taint := range Taints(node, true, time.Now()) {
		got = append(got, taint.ToString())
	}
	if want := []string{"mine:NoSchedule", "node.kubernetes.io/not-ready:NoSchedule", "node.kubernetes.io/not-ready:NoExecute"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTolerance(t *testing.T) {
	taints := []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoExecute}, {Key: "b", Effect: corev1.TaintEffectNoExecute}, {Key: "c", Effect: corev1.TaintEffectNoSchedule}}
	limit := func(key string, seconds int64) corev1.Toleration {
		return corev1.Toleration{Key: key, TolerationSeconds: &seconds}
	}
	for want, tolerations := range map[string][]corev1.Toleration{
		"for ever":             {{Operator: corev1.TolerationOpExists}, limit("a", 5)},
		"b after 0s":           {limit("a", 5)},
		"a after 0s":           {limit("a", -5), {Key: "b"}},
		"b after 5s":           {limit("a", 9), limit("b", 5)},
		"a after 596523h14m7s": {limit("a", 1<<62), {Key: "b"}},
	} {
		got := "for ever"
		if stay := Tolerance(&corev1.Pod{Spec: corev1.PodSpec{Tolerations: tolerations}}, taints); stay.Taint != nil {
			got = fmt.Sprint(stay.Taint.Key, " after ", stay.For)
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheClockSkipsTimeThatTheProcessDidNotSee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := newAwakeClock(5 * time.Second)
		start := clock.now()
		time.Sleep(time.Hour) // with no Run, as if the process were stopped
		if passed := clock.now().Sub(start); passed != 10*time.Second {
			t.Errorf("an hour asleep counts as %s", passed)
		}
		go func() { _ = clock.Run(t.Context()) }()
		deadline := clock.now().Add(time.Minute)
		time.Sleep(time.Until(clock.real(deadline)))
		if off := clock.now().Sub(deadline); off != 0 {
			t.Errorf("a minute awake is off by %s", off)
		}
	})
}
