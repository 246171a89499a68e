package rehearse

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/node/topology"

	"github.com/coracle/coracle/internal/controller/nodelifecycle"
	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/view"
)

// Lose rehearses the sudden failure of nodes that do not come back. Its times
// count from their last heartbeat.
func Lose(v *view.View, nodes []string) (*Result, error) {
	c, err := read(v, nodes)
	if err != nil {
		return nil, err
	}
	if !c.Coracle {
		v.Gap("Times assume upstream's default settings")
	}
	return c.rehearse("lose", nodes, func(t *trial) {
		t.fail(nodes)
		t.evictInTime(t.taintInTurn(nodes))
		slices.SortStableFunc(t.Steps, func(a, b Step) int { return cmp.Compare(*a.AfterSeconds, *b.AfterSeconds) })
	}), nil
}

func (t *trial) stepAt(after time.Duration, format string, args ...any) {
	t.Steps = append(t.Steps, Step{AfterSeconds: new(after.Seconds()), Text: fmt.Sprintf(format, args...)})
}

func (t *trial) fail(nodes []string) {
	for _, name := range nodes {
		t.down[name] = true
		t.editNode(name, false, func(node *corev1.Node) { node.Status = nodelifecycle.Silenced(node, t.Now).Status })
		t.halt(name)
	}
	stops, unknown := "%s stops. Services still send some requests to its pods", "%s is Unknown. Its pods"
	if len(nodes) > 1 {
		stops, unknown = "%s stop. Services still send some requests to their pods", "%s are Unknown. Their pods"
	}
	t.stepAt(0, stops, plaintext.Some(nodes))
	t.stepAt(t.TimeScale.NodeGrace(), unknown+" are marked not Ready, and leave their Services", plaintext.Some(nodes))
}

// halt stops what is on a node from serving, and returns the roles that were Ready.
func (t *trial) halt(node string) (halted []*role) {
	if _, runsControlPlane := t.nodes[node].Labels["node-role.kubernetes.io/control-plane"]; runsControlPlane && !t.Coracle {
		t.doubt("%s is a control-plane node, and whether the control plane works without it is not modelled", node)
	}
	for _, r := range t.on(node) {
		if r.ready() {
			t.disable(r, func() { r.pod = withReady(r.pod, false) })
			halted = append(halted, r)
		}
	}
	return halted
}

// sentence is when a pod on a failed node will be evicted.
type sentence struct {
	*role
	after time.Duration
}

// taintInTurn gives the nodes their NoExecute taints at their zones' pace.
func (t *trial) taintInTurn(nodes []string) (sentences []sentence) {
	var zones nodelifecycle.Zones
	for _, node := range t.nodes {
		zones.Add(node, +1)
	}
	turns := map[string]int{}
	for _, name := range nodes {
		interval, taints := zones.Pace(t.nodes[name]).Interval()
		zone := topology.GetZoneKey(t.nodes[name])
		tainted := t.TimeScale.NodeGrace() + nodelifecycle.MonitorPeriod(t.TimeScale) + time.Duration(turns[zone])*t.TimeScale.Of(interval)
		turns[zone]++
		if taints {
			t.editNode(name, true, func(*corev1.Node) {})
			t.stepAt(tainted, "%s is tainted %s:NoExecute", name, corev1.TaintNodeUnreachable)
		}
		for _, r := range t.on(name) {
			switch stay, owner := nodelifecycle.Tolerance(r.pod, t.nodes[name].Spec.Taints), metav1.GetControllerOfNoCopy(r.pod); {
			case podstatus.Finished(r.pod) || r.pod.DeletionTimestamp != nil:
				t.remove(r)
			case owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node"):
				t.report(r, Stays, "belongs to its node, and is down with it")
			case !taints:
				t.report(r, Stranded, "is never evicted: with so many nodes down, the control plane suspects the network")
			case stay.Taint == nil:
				t.report(r, Stranded, "is never evicted, because it tolerates an unreachable node for ever")
			default:
				sentences = append(sentences, sentence{r, tainted + t.TimeScale.Of(stay.For)})
			}
		}
	}
	return sentences
}

func (t *trial) evictInTime(sentences []sentence) {
	byTime := map[time.Duration][]*role{}
	for _, s := range sentences {
		byTime[s.after] = append(byTime[s.after], s.role)
	}
	for _, after := range slices.Sorted(maps.Keys(byTime)) {
		t.shuffle(byTime[after])
		for _, r := range byTime[after] {
			if t.remove(r); t.maybe() {
				t.schedule()
			}
		}
		t.settle()
		t.stepAt(after, "Tolerations run out, and these are deleted but stay Terminating: %s", plaintext.Some(namesOf(byTime[after])))
	}
}
