package nodelifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"
)

// excludeLabel leaves a node out of its zone's health.
const excludeLabel = "node.kubernetes.io/exclude-disruption"

// Pace is how fast a zone's unready nodes get their NoExecute taints. When many
// fail together the fault is more likely the network's, and eviction would do harm.
type Pace string

// The paces.
const (
	// Normal is one node in 10 seconds.
	Normal Pace = "Normal"
	// Slow is one node in 100 seconds, for a large zone that is mostly down.
	Slow Pace = "Slow"
	// Halted adds no taints, for a small zone that is mostly down.
	Halted Pace = "Halted"
	// Withdrawn also removes the taints, because every node of every zone is down.
	Withdrawn Pace = "Withdrawn"
)

// Interval is the unscaled time between two nodes' taints, if any are added.
func (p Pace) Interval() (interval time.Duration, taints bool) {
	switch p {
	case Normal:
		return 10 * time.Second, true
	case Slow:
		return 100 * time.Second, true
	}
	return 0, false
}

// A zone is mostly down if more than fewNodes and at least mostlyDown of its nodes are not Ready.
const (
	fewNodes   = 2
	mostlyDown = 0.55
	// largeZone is the number of nodes above which a zone is large.
	largeZone = 50
)

type health struct{ nodes, ready int }

// Zones counts the Ready nodes of each zone. The zero value is empty.
type Zones struct {
	all    health
	byZone map[string]health
}

// Add counts a node in, or with a delta of -1 out.
func (z *Zones) Add(node *corev1.Node, delta int) {
	if _, excluded := node.Labels[excludeLabel]; excluded {
		return
	}
	ready := 0
	if status(node, corev1.NodeReady) == corev1.ConditionTrue {
		ready = delta
	}
	if z.byZone == nil {
		z.byZone = map[string]health{}
	}
	zone := topology.GetZoneKey(node)
	h := z.byZone[zone]
	z.all, z.byZone[zone] = health{z.all.nodes + delta, z.all.ready + ready}, health{h.nodes + delta, h.ready + ready}
}

func (z *Zones) allDown() bool { return z.all.nodes > 0 && z.all.ready == 0 }

// Pace is that of a node's zone. A zone that is wholly down while another is
// not has the normal pace, since its pods have somewhere to go.
func (z *Zones) Pace(node *corev1.Node) Pace {
	h := z.byZone[topology.GetZoneKey(node)]
	down := h.nodes - h.ready
	switch {
	case z.allDown():
		return Withdrawn
	case h.ready == 0 || down <= fewNodes || float64(down)/float64(h.nodes) < mostlyDown:
		return Normal
	case h.nodes > largeZone:
		return Slow
	}
	return Halted
}
