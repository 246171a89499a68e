package rehearse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/internal/plaintext"
)

// A rehearsal runs as many trials as trialEffort pays for, up to maxTrials.
const (
	maxTrials   = 64
	trialEffort = 20_000_000
)

// effort estimates one trial's cost, in units of judging one pod for one node.
func (c *cluster) effort(nodes []string) int {
	const toCopyAPod = 100
	moved, chosen := 0, sets.New(nodes...)
	for _, pod := range c.pods {
		if chosen.Has(pod.Spec.NodeName) {
			moved++
		}
	}
	return 1 + toCopyAPod*len(c.pods) + moved*len(c.nodes)
}

// rehearse plays a story several times. Evictions race each other and the
// scheduler, so where room is tight the ending may depend on their order.
func (c *cluster) rehearse(action string, nodes []string, play func(*trial)) *Result {
	notePodAdmission(c.View)
	trials := min(max(trialEffort/c.effort(nodes), 1), maxTrials)
	if trials == 1 {
		c.Gap("The cluster is so large that only one order of evictions was tried")
	}
	var shown *Result
	harmed := 0
	for number := range trials {
		t := c.newTrial(number)
		play(t)
		if t.harmful() {
			harmed++
		}
		if shown == nil || t.harmful() && harmed == 1 {
			shown = new(t.Result)
		}
	}
	shown.Action, shown.Nodes, shown.Gaps = action, nodes, c.Gaps()
	if 0 < harmed && harmed < trials {
		shown.Doubts = append(shown.Doubts, fmt.Sprintf("It depends on the order in which pods move: %d of %d orders did harm, such as this one", harmed, trials))
	}
	if !c.whole {
		shown.Doubts = append(shown.Doubts, "Some of the cluster could not be read")
	}
	shown.conclude(harmed == trials && c.whole)
	return shown
}

func (r *Result) conclude(harmed bool) {
	turns := map[string]int{}
	for i, node := range r.Nodes {
		turns[node] = i - len(r.Nodes) // before the other nodes, whose pods were preempted
	}
	slices.SortStableFunc(r.Pods, func(a, b *Outcome) int {
		return cmp.Or(cmp.Compare(turns[a.From], turns[b.From]), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, o := range r.Pods {
		if doubt := fmt.Sprintf("Pod %s/%s: %s", o.Namespace, o.Name, o.Reason); o.Fate == Uncertain && !slices.Contains(r.Doubts, doubt) {
			r.Doubts = append(r.Doubts, doubt)
		}
	}
	subject := map[string]string{"drain": "Draining ", "lose": "Losing ", "roll": "Rolling "}[r.Action] + plaintext.Some(r.Nodes)
	switch {
	case harmed:
		r.Verdict, r.Summary = Harm, subject+" does harm"
	case len(r.Doubts) > 0:
		r.Verdict, r.Summary = Unknown, subject+" may or may not be safe"
	default:
		r.Verdict, r.Summary = Safe, subject+" is safe"
	}
	r.Summary += ": " + r.tally() + "."
}

// tally counts what happens, the worst first.
func (r *Result) tally() string {
	// A roll may do the same to a pod several times.
	fates, losingData, counted := map[Fate]int{}, sets.New[string](), sets.New[string]()
	for _, o := range r.Pods {
		pod := o.Namespace + "/" + o.Name
		if key := pod + " " + string(o.Fate); !counted.Has(key) {
			counted.Insert(key)
			fates[o.Fate]++
		}
		if len(o.LostVolumes) > 0 {
			losingData.Insert(pod)
		}
	}
	var parts []string
	for _, part := range []struct {
		n         int
		one, many string
	}{
		{fates[Refused], "pod makes kubectl refuse", "pods make kubectl refuse"},
		{fates[Blocks], "pod blocks the drain", "pods block the drain"},
		{len(r.Outages), "Service outage", "Service outages"},
		{fates[Lost], "pod is lost for good", "pods are lost for good"},
		{fates[Stranded], "pod has nowhere to go", "pods have nowhere to go"},
		{len(losingData), "pod loses local data", "pods lose local data"},
		{fates[Uncertain], "pod's fate is uncertain", "pods' fates are uncertain"},
		{fates[Moves], "pod moves", "pods move"},
		{fates[Returns], "pod comes back to its node", "pods come back to their nodes"},
	} {
		if part.n == 1 {
			parts = append(parts, "1 "+part.one)
		} else if part.n > 1 {
			parts = append(parts, fmt.Sprint(part.n, " ", part.many))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no pod has to move")
}
