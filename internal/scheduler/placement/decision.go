package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/podstatus"
)

// Verdict is one node's answer to a pod.
type Verdict struct {
	Node *corev1.Node
	// Rejections is empty if the pod fits.
	Rejections []Rejection
	// Scores are relative to the other nodes that fit, and zero if this one does not.
	Scores Scores

	node *node
}

// Decision is where a pod goes, or why it goes nowhere.
type Decision struct {
	// Node is empty if no node fits.
	Node string
	// Volumes are what the pod's unbound claims get on that node.
	Volumes []VolumeChoice
	// Verdicts has one entry for each node, by name.
	Verdicts []Verdict
	// Everywhere is set if a fault of the pod's rules out all nodes. Each verdict repeats it.
	Everywhere *Rejection
	// Preemption is set if no node fits in a cluster that has some.
	Preemption *Preemption

	rejections []Rejection
	feasible   []*Verdict
}

// Explain is Decide with every reason that each node has.
func (s *Snapshot) Explain(pod *Pod) *Decision {
	d := &Decision{}
	(&attempt{snapshot: s, pod: pod, thorough: true}).decide(d)
	return d
}

// Decide chooses a node for a pod that the snapshot has not placed. It stops at
// each node's first failing filter, and overwrites d, whose memory it reuses.
//
// Whether the pod is this scheduler's to place is for the caller to judge: see Waits.
func (s *Snapshot) Decide(pod *Pod, d *Decision) {
	(&attempt{snapshot: s, pod: pod}).decide(d)
}

// Waits says whether the default scheduler should place a pod now.
func Waits(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0 &&
		(pod.Spec.SchedulerName == corev1.DefaultSchedulerName || pod.Spec.SchedulerName == "") &&
		!podstatus.Finished(pod)
}

func (a *attempt) decide(d *Decision) {
	nodes := a.snapshot.ordered
	*d = Decision{
		Verdicts:   slices.Grow(d.Verdicts[:0], len(nodes))[:len(nodes)],
		Everywhere: a.prepare(),
		rejections: d.rejections[:0],
		feasible:   d.feasible[:0],
	}
	for i, n := range nodes {
		from := len(d.rejections)
		if d.Everywhere != nil {
			d.rejections = append(d.rejections, *d.Everywhere)
		} else {
			d.rejections = a.filter(d.rejections, n, &n.usage)
		}
		v := &d.Verdicts[i]
		*v = Verdict{Node: n.object, node: n}
		if len(d.rejections) > from {
			v.Rejections = slices.Clip(d.rejections[from:])
		} else {
			d.feasible = append(d.feasible, v)
		}
	}
	if len(d.feasible) == 0 {
		if len(nodes) > 0 {
			d.Preemption = a.preempt(d.Verdicts)
		}
		return
	}
	a.score(d.feasible)
	chosen := best(d.feasible)
	if n := a.nominatedNode(); n != nil && len(d.Verdicts[n.index].Rejections) == 0 {
		chosen = &d.Verdicts[n.index]
	}
	d.Node = chosen.Node.Name
	d.Volumes, _ = a.chooseVolumes(chosen.node)
}

func (a *attempt) nominatedNode() *node {
	if n := a.snapshot.nodes[a.snapshot.Nominated(a.pod.Object)]; n != nil && n.object != nil {
		return n
	}
	return nil
}

// Blockers are the kinds of rejection of which one must end before a pod that fits nowhere can be placed.
func (d *Decision) Blockers() Codes {
	if d.Preemption == nil {
		return allCodes
	}
	blockers := d.Preemption.blockers
	for i := range d.Verdicts {
		blockers |= 1 << d.Verdicts[i].Rejections[0].Code
	}
	return blockers
}

// Message is upstream's FailedScheduling text for a pod that fits nowhere.
func (d *Decision) Message() string {
	if len(d.Verdicts) == 0 {
		return "no nodes available to schedule pods"
	}
	var text string
	if d.Everywhere != nil {
		text = noneAvailable(len(d.Verdicts), d.Everywhere.Summary())
	} else {
		reasons := histogram{}
		for i := range d.Verdicts {
			reasons.add(d.Verdicts[i].Rejections)
		}
		text = noneAvailable(len(d.Verdicts), reasons.String())
	}
	if failure := d.Preemption.failure(len(d.Verdicts)); failure != "" {
		text += " preemption: " + failure
	}
	return text
}

func noneAvailable(nodes int, reasons string) string {
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, reasons)
}

// histogram counts nodes by upstream's wording of their reasons.
type histogram map[string]int

// add counts one node.
func (h histogram) add(rejections []Rejection) {
	rejections = leading(rejections)
	for i := range rejections {
		if i == 0 || rejections[i].Code != rejections[i-1].Code || rejections[i].Resource != rejections[i-1].Resource {
			h[rejections[i].Summary()]++
		}
	}
}

func (h histogram) String() string {
	var parts []string
	for reason, nodes := range h {
		parts = append(parts, fmt.Sprintf("%d %s", nodes, reason))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}
