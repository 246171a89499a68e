package placement

import (
	"math"
	"slices"
	"sort"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Room is how many copies of a pod a node takes, and why it takes no more.
type Room struct {
	Node       *corev1.Node
	Copies     int64
	Rejections []Rejection
}

// Fill counts the copies of a pod that fit on each node, with no preemption.
// Copies that have rules about each other are placed one by one, and that stops
// at limit, leaving nodes with no rejections. The snapshot is of no use afterwards.
func (s *Snapshot) Fill(object *corev1.Pod, limit int) []Room {
	model := *object
	model.Spec.PreemptionPolicy = new(corev1.PreemptNever)
	pod := NewPod(&model)
	rooms := make([]Room, len(s.ordered))
	if pod.standsAlone() {
		for i, v := range s.Explain(pod).Verdicts {
			if len(v.Rejections) == 0 {
				rooms[i].Copies = copiesWithin(pod, v.node)
				v.node.usage.add(pod, int(rooms[i].Copies))
			}
		}
	} else {
		var d Decision
		for made := range limit {
			next, named := *pod, metav1.ObjectMeta{Namespace: model.Namespace, Name: "copy " + strconv.Itoa(made), Labels: model.Labels}
			next.Object = &corev1.Pod{ObjectMeta: named}
			if s.Decide(pod, &d); d.Node == "" {
				break
			}
			s.Assign(&next, &d)
			rooms[s.nodes[d.Node].index].Copies++
		}
	}
	for i, v := range s.Explain(pod).Verdicts {
		rooms[i].Node, rooms[i].Rejections = v.Node, v.Rejections
	}
	return rooms
}

// standsAlone says whether a copy on one node leaves every other node's verdict as it was.
func (p *Pod) standsAlone() bool {
	return len(p.claims) == 0 && !slices.ContainsFunc(p.terms, func(t term) bool { return t.required }) &&
		!slices.ContainsFunc(p.spread, func(c constraint) bool { return c.required })
}

// copiesWithin is for a node that fits at least one. It asks the resource filter about ever closer guesses.
func copiesWithin(pod *Pod, n *node) int64 {
	if len(pod.ports) > 0 {
		return 1
	}
	full := func(copies int) bool {
		u := n.usage.clone()
		for _, held := range n.nominated {
			if held.priority >= pod.priority {
				u.add(held.Pod, +1)
			}
		}
		u.add(pod, copies)
		return len(fitResources(nil, pod, n, u)) > 0
	}
	// Doubling stops before a large request times a large guess can overflow.
	most := 1
	for most < math.MaxInt32/2 && !full(most) {
		most *= 2
	}
	return int64(sort.Search(most, full))
}
