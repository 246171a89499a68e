package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/scheduler/placement"
	"github.com/coracle/coracle/internal/view"
)

// The causes of a pod that has no node.
const (
	Unschedulable  Cause = "Unschedulable"
	Gated          Cause = "Gated"
	OtherScheduler Cause = "OtherScheduler"
	Preempting     Cause = "Preempting"
	Fits           Cause = "Fits"
)

// shownNodes is how many nodes get a line each, before those with like reasons are counted together.
const shownNodes = 12

// NodeVerdict is one node's answer to a pod.
type NodeVerdict struct {
	Node       string                `json:"node"`
	Rejections []placement.Rejection `json:"rejections,omitempty"`
	// Score is the weighted total of a node that fits.
	Score int64 `json:"score,omitempty"`
}

func (p *podCase) unplaced() {
	spec := p.pod.Spec
	if len(spec.SchedulingGates) > 0 {
		var gates []string
		for _, gate := range spec.SchedulingGates {
			gates = append(gates, gate.Name)
		}
		p.is(Gated, "is Pending, because the scheduling gate %s keeps the scheduler from looking at it", some(gates))
		p.then("Whoever added a gate removes it. To do so yourself: %s", p.kubectl(`patch pod %s --type merge -p '{"spec":{"schedulingGates":null}}'`, p.Name))
		return
	}
	if !placement.Waits(p.pod) {
		p.is(OtherScheduler, "is Pending until the scheduler %q places it", spec.SchedulerName)
		p.v.Gap("The scheduler %q is not modelled.", spec.SchedulerName)
		p.cite("FailedScheduling")
		p.then("Check that a scheduler of that name runs, or leave schedulerName out.")
		return
	}
	d := p.decide(p.pod)
	switch {
	case d == nil:
		p.is(Unknown, "is Pending with no node, and too little of the cluster can be read to say why")
		p.cite("FailedScheduling")
	case d.Node != "":
		p.is(Fits, "has no node yet, but fits on %s", d.Node)
		p.cite("FailedScheduling")
		p.then("If it is not placed in a moment, the scheduler is down, waits for a volume, or has rules beyond the default ones.")
	default:
		p.quoted = append(p.quoted, "FailedScheduling")
		p.fitsNowhere(d)
	}
}

// decide returns nil if the cluster cannot be seen whole.
func (p *podCase) decide(pod *corev1.Pod) *placement.Decision {
	snapshot, whole := p.v.Snapshot()
	if !whole {
		return nil
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		p.v.Gap("The pod's resourceClaims are not modelled.")
	}
	if pod.Spec.NodeName != "" {
		snapshot.Remove(pod)
		pod = pod.DeepCopy()
		pod.Spec.NodeName = ""
	}
	d := snapshot.Explain(placement.NewPod(pod))
	for _, verdict := range d.Verdicts {
		p.Nodes = append(p.Nodes, NodeVerdict{Node: verdict.Node.Name, Rejections: verdict.Rejections, Score: verdict.Scores.Total()})
	}
	return d
}

func (p *podCase) fitsNowhere(d *placement.Decision) {
	switch {
	case len(d.Verdicts) == 0:
		p.is(Unschedulable, "is Pending, because the cluster has no nodes")
		return
	case d.Everywhere != nil:
		p.is(Unschedulable, "is Pending, and no node can take it: %s", d.Everywhere)
		if claim, err := view.Get[*corev1.PersistentVolumeClaim](p.v, p.Namespace, cmp.Or(d.Everywhere.Name, "-")); err == nil {
			p.Because = about(p.v, claim, explainClaim)
		} else {
			p.then("It is placed as soon as that is mended.")
		}
		return
	}
	if len(d.Verdicts) == 1 {
		p.is(Unschedulable, "is Pending, because the only node cannot take it")
	} else {
		p.is(Unschedulable, "is Pending, because none of the %d nodes can take it", len(d.Verdicts))
	}
	p.showRejections("Nodes", d.Verdicts)
	switch preemption := d.Preemption; preemption.Outcome {
	case placement.Preempts:
		p.is(Preempting, "is Pending until it has preempted %s on %s", some(view.Names(preemption.Victims)), preemption.Node)
	case placement.AwaitsVictims:
		p.is(Preempting, "is Pending until the pods that it preempted on %s have stopped", p.pod.Status.NominatedNodeName)
	default:
		p.suggestChanges(d.Verdicts)
	}
}

func (p *podCase) showRejections(title string, verdicts []placement.Verdict) {
	rejected := slices.DeleteFunc(slices.Clone(verdicts), func(v placement.Verdict) bool { return len(v.Rejections) == 0 })
	if len(rejected) <= shownNodes {
		for _, verdict := range rejected {
			p.show(title, "%s: %s", verdict.Node.Name, joined(verdict.Rejections, placement.Rejection.String))
		}
		return
	}
	for _, alike := range groupAlike(rejected) {
		line := fmt.Sprintf("%s: %s", alike[0].Node.Name, joined(alike[0].Rejections, placement.Rejection.String))
		if len(alike) > 1 {
			line += fmt.Sprintf(" (and %s for like reasons)", count(len(alike)-1, "more node"))
		}
		p.show(title, "%s", line)
	}
}

// groupAlike groups the nodes that have the same kinds of rejection. The groups
// with the fewest come first, and in each the node that lacks the least.
func groupAlike(verdicts []placement.Verdict) (groups [][]placement.Verdict) {
	verdicts = slices.Clone(verdicts)
	slices.SortStableFunc(verdicts, func(a, b placement.Verdict) int {
		return cmp.Or(cmp.Compare(len(a.Rejections), len(b.Rejections)), cmp.Compare(shortfall(a), shortfall(b)))
	})
	index := map[string]int{}
	for _, verdict := range verdicts {
		kinds := joined(verdict.Rejections, func(r placement.Rejection) string { return r.Code.String() + string(r.Resource) })
		if _, seen := index[kinds]; !seen {
			index[kinds], groups = len(groups), append(groups, nil)
		}
		groups[index[kinds]] = append(groups[index[kinds]], verdict)
	}
	return groups
}

// shortfall adds up the shares of the pod's needs that a node lacks.
func shortfall(verdict placement.Verdict) (total float64) {
	for _, r := range verdict.Rejections {
		if r.Code == placement.Insufficient {
			total += float64(r.Used+r.Need-r.Capacity) / float64(r.Need)
		}
	}
	return total
}

func joined(rejections []placement.Rejection, word func(placement.Rejection) string) string {
	words := make([]string, len(rejections))
	for i, r := range rejections {
		words[i] = word(r)
	}
	return strings.Join(words, "; ")
}

// placed says why a pod has its node.
func (p *podCase) placed() {
	const title = "Why this node"
	name := p.pod.Spec.NodeName
	if owner := metav1.GetControllerOf(p.pod); owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
		p.show(title, "The %s %s made it for this node.", owner.Kind, owner.Name)
		return
	}
	if scheduler := p.pod.Spec.SchedulerName; scheduler != corev1.DefaultSchedulerName {
		p.v.Gap("The scheduler %q, which chose the pod's node, is not modelled.", scheduler)
		return
	}
	if event := p.events.latest("Scheduled"); event != nil {
		p.show(title, "The scheduler chose %s at %s. If it chose afresh now:", name, when(lastSeen(event), p.v.Now))
	} else {
		p.show(title, "No event tells of a scheduler's choice: that is over an hour old, or the pod named its node. If the scheduler chose now:")
	}
	d := p.decide(p.pod)
	if d == nil {
		p.show(title, "Too little of the cluster can be read to say.")
		return
	}
	fitting := slices.DeleteFunc(slices.Clone(d.Verdicts), func(v placement.Verdict) bool { return len(v.Rejections) > 0 })
	slices.SortStableFunc(fitting, func(a, b placement.Verdict) int { return cmp.Compare(b.Scores.Total(), a.Scores.Total()) })
	for rank, verdict := range fitting {
		if rank < 3 || verdict.Node.Name == name {
			p.show(title, "%s: fits, with a score of %d%s", verdict.Node.Name, verdict.Scores.Total(), differences(verdict, fitting))
		}
	}
	p.showRejections(title, d.Verdicts)
	if len(fitting) > 1 && fitting[0].Scores.Total() == fitting[1].Scores.Total() {
		p.show(title, "The best score is tied, and any of those nodes will do.")
	}
	if d.Node != name {
		p.show(title, "A running pod is never moved to a better node.")
	}
}

// differences lists a node's scores from the plugins that tell the nodes apart.
func differences(verdict placement.Verdict, all []placement.Verdict) string {
	var parts []string
	for i, score := range verdict.Scores {
		if slices.ContainsFunc(all, func(other placement.Verdict) bool { return other.Scores[i] != score }) {
			parts = append(parts, fmt.Sprintf("%s %d×%d", placement.Plugin(i), score, placement.Plugin(i).Weight()))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
