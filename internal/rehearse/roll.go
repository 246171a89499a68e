package rehearse

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/internal/view"
)

// Roll rehearses draining, rebooting and uncordoning each of the nodes in turn.
func Roll(v *view.View, nodes []string, options DrainOptions) (*Result, error) {
	d, err := newDrainer(v, nodes, options)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, errors.New("there is no node to roll")
	}
	result := d.rehearse("roll", nodes, func(t *trial) { d.roll(t, nodes) })
	if d.effort(nodes) > sizingEffort {
		v.Gap("The cluster is too large to work out how many nodes the roll needs; select fewer with -l")
	} else {
		result.Sizing = d.size(nodes)
		result.Sizing.Summary = result.Sizing.summary()
	}
	result.Gaps = v.Gaps()
	return result, nil
}

func (d *drainer) roll(t *trial, nodes []string) {
	for _, node := range nodes {
		cordoned := t.nodes[node].Spec.Unschedulable
		t.cordon(node, true)
		if d.drain(t, node) {
			for _, r := range t.halt(node) {
				r.pod = withReady(r.pod, true)
			}
		}
		// What had no place during the node's turn was harmed, even if it finds one now.
		for _, r := range t.wanted {
			r.outcome = nil
		}
		t.cordon(node, cordoned)
		t.settle()
		t.noteRecoveries()
	}
}

// sizingEffort is the effort above which a roll is not repeated to size it.
const sizingEffort = 5_000_000

// size finds the fewest nodes with which every drain finishes and every pod has a place.
func (d *drainer) size(nodes []string) *Sizing {
	pool := slices.DeleteFunc(slices.Clone(nodes), func(name string) bool {
		return slices.ContainsFunc(d.nodes[name].Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
	})
	if len(pool) == 0 {
		pool = nodes
	}
	s := &Sizing{Have: len(pool), Like: pool[0]}
	enough := func(size int) bool {
		t, rolled := d.newTrial(0), slices.Clone(nodes)
		for i := len(pool); i < size; i++ {
			rolled = append(rolled, t.copyNode(s.Like, i))
		}
		for _, node := range pool[min(size, len(pool)):] {
			t.cordon(node, true)
		}
		for _, node := range pool[min(size, len(pool)):] {
			d.drain(t, node)
		}
		d.roll(t, rolled)
		return !slices.ContainsFunc(t.Pods, func(o *Outcome) bool { return o.Fate == Stranded || o.Fate == Blocks || o.Fate == Refused })
	}
	most := len(pool)
	if !enough(most) {
		if most = 2*most + 2; !enough(most) {
			return s
		}
	}
	s.Need = 1 + sort.Search(most-1, func(i int) bool { return enough(i + 1) })
	return s
}

// copyNode adds a node like another, with the same daemons, and returns its name.
func (t *trial) copyNode(like string, number int) string {
	node := t.nodes[like].DeepCopy()
	node.Name = fmt.Sprintf("%s+%d", like, number)
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
	t.nodes[node.Name] = node
	t.snapshot.Set(node)
	for _, r := range t.on(like) {
		if _, isDaemon := t.controllerOf(r.pod).(*appsv1.DaemonSet); isDaemon {
			daemon := *r.pod
			daemon.Name, daemon.Spec.NodeName = daemon.Name+"@"+node.Name, node.Name
			daemon.UID = types.UID(daemon.Name)
			t.snapshot.Set(&daemon)
			t.add(&daemon)
		}
	}
	return node.Name
}
