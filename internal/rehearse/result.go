// Package rehearse plays a drain, a failure or a rolling reboot on a copy of a
// cluster, and reports what becomes of each pod and Service. It only reads, and
// decides with kubectl's, the scheduler's and the controllers' own rules.
package rehearse

import (
	"slices"
)

// Verdict is the answer in one word.
type Verdict string

// The verdicts.
const (
	// Safe found no harm.
	Safe Verdict = "Safe"
	// Harm is a block, an outage, lost data, or a pod that is lost or cannot be placed.
	Harm Verdict = "Harm"
	// Unknown could not tell, for the reasons in Doubts.
	Unknown Verdict = "Unknown"
)

// Fate is what becomes of a pod.
type Fate string

// The fates.
const (
	// Moves is replaced on the node To.
	Moves Fate = "Moves"
	// Returns is replaced on the very node that it left.
	Returns Fate = "Returns"
	// Stays is left where it is.
	Stays Fate = "Stays"
	// Removed had finished or was already being deleted, and needs no replacement.
	Removed Fate = "Removed"
	// Uncertain is in the hands of something that is not modelled.
	Uncertain Fate = "Uncertain"
	// Stranded gets no replacement that runs.
	Stranded Fate = "Stranded"
	// Lost is gone for good.
	Lost Fate = "Lost"
	// Blocks keeps the drain from finishing.
	Blocks Fate = "Blocks"
	// Refused makes kubectl refuse to drain its node at all.
	Refused Fate = "Refused"
)

// Harmful says whether the fate alone makes the verdict Harm.
func (f Fate) Harmful() bool { return f == Stranded || f == Lost || f == Blocks || f == Refused }

// Outcome is what becomes of one pod. A roll has one for each time that a pod is disturbed.
type Outcome struct {
	Namespace string `json:"namespace"`
	// Name is that of today's pod, even where a roll moves its replacement.
	Name string `json:"name"`
	From string `json:"from"`
	Fate Fate   `json:"fate"`
	To   string `json:"to,omitempty"`
	// Reason is a clause that says why.
	Reason string `json:"reason,omitempty"`
	// Budgets are those that block the pod.
	Budgets []string `json:"budgets,omitempty"`
	// LostVolumes hold data that goes with the pod.
	LostVolumes []string `json:"lostVolumes,omitempty"`
	// PreemptedBy is the pod that needs this one's room.
	PreemptedBy string `json:"preemptedBy,omitempty"`
}

// Outage is a Service that is left with no ready endpoint.
type Outage struct {
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	// Node is the one whose turn causes it.
	Node string `json:"node"`
	// Recovers is whether it ends by itself, once a replacement is Ready or the node is back.
	Recovers bool `json:"recovers"`
}

// Step is one line of the story.
type Step struct {
	// AfterSeconds counts from a failure. A drain has no times.
	AfterSeconds *float64 `json:"afterSeconds,omitempty"`
	Text         string   `json:"text"`
}

// Sizing is how many nodes a roll needs, so that every pod has a place throughout.
type Sizing struct {
	// Have counts the rolled nodes that take ordinary pods.
	Have int `json:"have"`
	// Need is zero if more nodes would not help. Any beyond Have are copies of Like.
	Need    int    `json:"need"`
	Like    string `json:"like"`
	Summary string `json:"summary"`
}

// Result is the report of one rehearsal.
type Result struct {
	// Action is drain, lose or roll.
	Action  string     `json:"action"`
	Nodes   []string   `json:"nodes"`
	Verdict Verdict    `json:"verdict"`
	Summary string     `json:"summary"`
	Pods    []*Outcome `json:"pods"`
	Outages []*Outage  `json:"outages"`
	Steps   []Step     `json:"steps"`
	Sizing  *Sizing    `json:"sizing,omitempty"`
	// Doubts rule out the verdict Safe. Gaps are what else was not seen or is not modelled.
	Doubts []string `json:"doubts,omitempty"`
	Gaps   []string `json:"gaps,omitempty"`
}

func (r *Result) harmful() bool {
	return len(r.Outages) > 0 || slices.ContainsFunc(r.Pods, func(o *Outcome) bool { return o.Fate.Harmful() || len(o.LostVolumes) > 0 })
}
