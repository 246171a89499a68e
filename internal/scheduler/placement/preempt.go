package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/coracle/coracle/internal/disruption"
)

// Outcome is what came of looking for pods to preempt.
type Outcome string

// The outcomes.
const (
	// Preempts found a node and victims.
	Preempts Outcome = "Preempts"
	// NeverPreempts is a pod whose preemptionPolicy is Never.
	NeverPreempts Outcome = "NeverPreempts"
	// AwaitsVictims is a pod whose earlier victims have yet to stop.
	AwaitsVictims Outcome = "AwaitsVictims"
	// NoVictims means that no node would fit the pod even without its pods of lower priority.
	NoVictims Outcome = "NoVictims"
)

// Preemption is how a pod that fits nowhere can make room.
type Preemption struct {
	Outcome Outcome
	// Node is where the pod will fit once Victims are gone, the most important of which comes first.
	Node    string
	Victims []*corev1.Pod
	// Violations is how many of the victims a disruption budget protects.
	Violations int

	reasons  histogram
	blockers Codes
}

func (p *Preemption) failure(nodes int) string {
	switch p.Outcome {
	case NeverPreempts:
		return "not eligible due to preemptionPolicy=Never."
	case AwaitsVictims:
		return "not eligible due to a terminating pod on the nominated node."
	case NoVictims:
		return noneAvailable(nodes, p.reasons.String())
	}
	return ""
}

// Like upstream, the search ends at a tenth of the nodes, or minCandidates if
// that is more, once one of the candidates breaks no budget.
const minCandidates = 100

func (a *attempt) preempt(verdicts []Verdict) *Preemption {
	if policy := a.pod.Object.Spec.PreemptionPolicy; policy != nil && *policy == corev1.PreemptNever {
		return &Preemption{Outcome: NeverPreempts}
	}
	if n := a.nominatedNode(); n != nil && curable(verdicts[n.index].Rejections) && a.awaitsVictims(n) {
		return &Preemption{Outcome: AwaitsVictims, blockers: roomCodes}
	}
	failed := &Preemption{Outcome: NoVictims, reasons: histogram{}}
	var chosen *candidate
	wanted := max(minCandidates, len(verdicts)/10)
	for i := range verdicts {
		c := a.tryNode(&verdicts[i], failed)
		if c == nil {
			continue
		}
		if chosen == nil || c.compare(chosen) < 0 {
			chosen = c
		}
		if wanted--; wanted <= 0 && chosen.violations == 0 {
			break
		}
	}
	if chosen == nil {
		return failed
	}
	found := &Preemption{Outcome: Preempts, Node: chosen.node.object.Name, Violations: chosen.violations, blockers: roomCodes}
	for _, victim := range chosen.victims {
		found.Victims = append(found.Victims, victim.Object)
	}
	return found
}

func curable(rejections []Rejection) bool {
	return !slices.ContainsFunc(leading(rejections), func(r Rejection) bool { return !r.curable() })
}

func (a *attempt) awaitsVictims(n *node) bool {
	victims := a.snapshot.nominations[keyOf(a.pod.Object)].victims
	return slices.ContainsFunc(n.below(a.pod.priority), func(pod *resident) bool {
		return slices.Contains(victims, pod.Object.UID) ||
			pod.Object.DeletionTimestamp != nil && slices.ContainsFunc(pod.Object.Status.Conditions, isPreempted)
	})
}

func isPreempted(c corev1.PodCondition) bool {
	return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler
}

// candidate is a node that would fit the pod without victims, which are in order of importance.
type candidate struct {
	node       *node
	victims    []*resident
	violations int
}

// tryNode takes all the pods of lower priority off a node, and then spares as
// many as it can: first those that budgets protect, and the more important
// before the less. If the node is no use, it adds the reason to failed.
func (a *attempt) tryNode(v *Verdict, failed *Preemption) *candidate {
	n := v.node
	lower := n.below(a.pod.priority)
	switch {
	case !curable(v.Rejections):
		failed.reasons["Preemption is not helpful for scheduling"]++
		return nil
	case len(lower) == 0:
		failed.reasons["No preemption victims found for incoming pod"]++
		return nil
	}
	u := n.usage.clone()
	suppose := func(delta int, pods ...*resident) {
		for _, pod := range pods {
			a.suppose(pod.Pod, n, u, delta)
		}
	}
	suppose(-1, lower...)
	if rejections := a.filter(nil, n, u); len(rejections) > 0 {
		suppose(+1, lower...)
		failed.reasons.add(rejections)
		failed.blockers |= 1 << rejections[0].Code
		return nil
	}
	c := &candidate{node: n}
	protected, rest := a.snapshot.splitByBudget(slices.SortedFunc(slices.Values(lower), moreImportant))
	for i, pod := range append(protected, rest...) {
		if suppose(+1, pod); len(a.filter(nil, n, u)) == 0 {
			continue
		}
		suppose(-1, pod)
		c.victims = append(c.victims, pod)
		if i < len(protected) {
			c.violations++
		}
	}
	suppose(+1, c.victims...)
	slices.SortFunc(c.victims, moreImportant)
	return c
}

// moreImportant orders by priority, and then by how long a pod has run.
func moreImportant(a, b *resident) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(started(a), started(b)),
		strings.Compare(a.Object.Namespace, b.Object.Namespace), strings.Compare(a.Object.Name, b.Object.Name))
}

func started(pod *resident) int64 {
	if pod.Object.Status.StartTime == nil {
		return math.MaxInt64
	}
	return pod.Object.Status.StartTime.Unix()
}

// splitByBudget finds which pods would exceed a budget if all were removed in order.
func (s *Snapshot) splitByBudget(pods []*resident) (protected, rest []*resident) {
	spent := map[*policyv1.PodDisruptionBudget]int32{}
	for _, pod := range pods {
		exceeds := false
		for _, budget := range disruption.Covering(pod.Object, slices.Collect(maps.Values(s.budgets[pod.Object.Namespace]))) {
			if _, paidFor := budget.Status.DisruptedPods[pod.Object.Name]; !paidFor {
				spent[budget]++
				exceeds = exceeds || spent[budget] > budget.Status.DisruptionsAllowed
			}
		}
		if exceeds {
			protected = append(protected, pod)
		} else {
			rest = append(rest, pod)
		}
	}
	return protected, rest
}

// compare puts first the candidate that does the least harm.
func (c *candidate) compare(d *candidate) int {
	return cmp.Or(
		cmp.Compare(c.violations, d.violations),
		cmp.Compare(c.victims[0].priority, d.victims[0].priority),
		cmp.Compare(c.prioritySum(), d.prioritySum()),
		cmp.Compare(len(c.victims), len(d.victims)),
		cmp.Compare(started(d.victims[0]), started(c.victims[0])),
	)
}

// prioritySum shifts priorities above zero, so that one more victim never lowers it.
func (c *candidate) prioritySum() (sum int64) {
	for _, victim := range c.victims {
		sum += int64(victim.priority) - math.MinInt32
	}
	return sum
}
