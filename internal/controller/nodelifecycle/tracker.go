package nodelifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/node/topology"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/coracle/coracle/internal/timescale"
)

// MonitorPeriod is how long a node is not Ready before it may get a NoExecute taint.
// Like startupGrace it is upstream's share of the grace period, so that they scale together.
func MonitorPeriod(scale timescale.Scale) time.Duration { return scale.NodeGrace() / 10 }

func startupGrace(scale timescale.Scale) time.Duration { return scale.NodeGrace() * 6 / 5 }

// history is what is remembered of a node. Its times are the controller's own:
// a node's clock may be wrong, and after a restart every node starts afresh.
type history struct {
	node  *corev1.Node
	heard time.Time
	// since is when the Ready condition last changed.
	since time.Time
	// admitted is whether the node has had its turn at its zone's pace, since it was last Ready.
	admitted bool
	// marked is whether its pods have been marked not ready, since it was last Ready.
	marked bool
}

// tracker decides what becomes of nodes, given what was heard from them and when.
type tracker struct {
	scale   timescale.Scale
	nodes   map[string]*history
	zones   Zones
	unready sets.Set[string]
	// admitted is when each zone last let a node start evicting.
	admitted map[string]time.Time
}

func newTracker(scale timescale.Scale) *tracker {
	return &tracker{scale: scale, nodes: map[string]*history{}, unready: sets.New[string](), admitted: map[string]time.Time{}}
}

func (t *tracker) hear(name string, now time.Time) {
	if r := t.nodes[name]; r != nil {
		r.heard = now
	}
}

// observe takes in a change to a node, which is nil once deleted, and returns the other nodes that it affects.
func (t *tracker) observe(name string, node *corev1.Node, now time.Time) (affected []string) {
	r := t.nodes[name]
	known := node
	if r != nil {
		known = r.node
	}
	pace, allDown := t.zones.Pace(known), t.zones.allDown()
	if r != nil {
		t.zones.Add(r.node, -1)
	}
	t.unready.Delete(name)
	if node == nil {
		delete(t.nodes, name)
	} else {
		t.set(r, node, now)
	}
	if allDown && !t.zones.allDown() {
		// Whatever cut off every node is over, so each gets its full time to be heard again.
		for _, r := range t.nodes {
			r.heard = now
		}
	}
	if pace != t.zones.Pace(known) || node != nil && topology.GetZoneKey(node) != topology.GetZoneKey(known) {
		return t.unready.UnsortedList()
	}
	return nil
}

func (t *tracker) set(r *history, node *corev1.Node, now time.Time) {
	if r == nil || r.node.UID != node.UID {
		r = &history{node: node, heard: now, since: now}
		t.nodes[node.Name] = r
	}
	_, old := nodeutil.GetNodeCondition(&r.node.Status, corev1.NodeReady)
	_, cur := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
	ready := status(node, corev1.NodeReady)
	if ready != status(r.node, corev1.NodeReady) {
		r.since = now
	}
	if cur != nil && (old == nil || !old.LastHeartbeatTime.Equal(&cur.LastHeartbeatTime)) {
		r.heard = now
	}
	if ready == corev1.ConditionTrue {
		r.admitted, r.marked = false, false
	} else {
		t.unready.Insert(node.Name)
	}
	r.node = node
	t.zones.Add(node, +1)
}

// plan is what to do about one node.
type plan struct {
	node *corev1.Node
	// silent is a node whose conditions must become Unknown.
	silent bool
	// evict allows the NoExecute taint, and markPods asks for the pods to be marked not ready.
	evict, markPods bool
	wakeAt          time.Time
}

func (p *plan) wakeBy(t time.Time) {
	if p.wakeAt.IsZero() || t.Before(p.wakeAt) {
		p.wakeAt = t
	}
}

// plan returns nil for a node that is gone.
func (t *tracker) plan(name string, now time.Time) *plan {
	r := t.nodes[name]
	if r == nil {
		return nil
	}
	p := &plan{node: r.node}
	ready := status(r.node, corev1.NodeReady)
	if ready != corev1.ConditionUnknown {
		deadline := r.heard.Add(t.scale.NodeGrace())
		if ready == "" {
			deadline = r.heard.Add(startupGrace(t.scale))
		}
		p.silent, p.wakeAt = !now.Before(deadline), deadline
	}
	if ready == corev1.ConditionFalse || ready == corev1.ConditionUnknown {
		p.markPods = !r.marked
		p.evict = t.admit(r, p, now)
	}
	return p
}

// admit says whether an unready node may have its NoExecute taint now.
func (t *tracker) admit(r *history, p *plan, now time.Time) bool {
	pace := t.zones.Pace(r.node)
	if pace == Withdrawn {
		r.admitted = false
		return false
	}
	if r.admitted || evicting(r.node) {
		return true
	}
	interval, taints := pace.Interval()
	if !taints {
		return false
	}
	// Upstream acts at its next look, by when a node that was only starting is
	// Ready, and nodes that failed together are more likely to be seen together.
	due, zone := r.since.Add(MonitorPeriod(t.scale)), topology.GetZoneKey(r.node)
	if turn := t.admitted[zone].Add(t.scale.Of(interval)); turn.After(due) {
		due = turn
	}
	if now.Before(due) {
		p.wakeBy(due)
		return false
	}
	r.admitted, t.admitted[zone] = true, now
	return true
}

func (t *tracker) markedPods(node *corev1.Node) {
	if r := t.nodes[node.Name]; r != nil && r.node == node {
		r.marked = true
	}
}
