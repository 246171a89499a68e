package placement

import "slices"

// Change is what an edit of a snapshot may mean for pods that fit nowhere.
// It errs on the side of a needless retry.
type Change struct {
	lifts Codes
	// left and arrived are set if a pod caused the change; freed is the node that it left.
	left, arrived *Pod
	freed         string
	// claim is set if a claim caused the change.
	claim key
}

func (c Change) ofPods() Change {
	if c.left != nil {
		c.lifts |= roomCodes | neighbourCodes
		if len(c.left.claims) > 0 {
			c.lifts |= volumeCodes
		}
	}
	if c.arrived != nil {
		c.lifts |= 1<<PodAffinity | 1<<TopologySpread
	}
	return c
}

// Lifts are the kinds of rejection that the change may have ended for some pod.
func (c Change) Lifts() Codes { return c.lifts }

// Helps says whether a pod that was rejected for blockers is worth another try.
// If room is not empty, that is only so as long as HasRoom holds for that node.
func (c Change) Helps(pod *Pod, blockers Codes) (helps bool, room string) {
	lifted := c.lifts & blockers
	switch {
	case lifted == 0:
		return false, ""
	case c.claim.Name != "":
		return c.claim.Namespace == pod.Object.Namespace && pod.uses(c.claim.Name), ""
	case c.left == nil && c.arrived == nil, lifted&volumeCodes != 0:
		return true, ""
	case lifted&neighbourCodes != 0 && (pod.minds(c.left) || pod.minds(c.arrived) || c.left.repels(pod)):
		return true, ""
	}
	return lifted&roomCodes != 0, c.freed
}

// minds says whether other may count towards one of the pod's required rules.
func (p *Pod) minds(other *Pod) bool {
	return other != nil &&
		(slices.ContainsFunc(p.terms, func(t term) bool { return t.required && t.mayMatch(other.Object) }) ||
			slices.ContainsFunc(p.spread, func(c constraint) bool { return c.required && c.mayMatch(other.Object) }))
}

func (p *Pod) repels(other *Pod) bool {
	return p != nil && slices.ContainsFunc(p.terms, func(t term) bool { return t.forbids() && t.mayMatch(other.Object) })
}

// HasRoom says whether a node's free resources and ports suffice for a pod, or
// preemption might make them. It is far cheaper than a decision.
func (s *Snapshot) HasRoom(pod *Pod, node string) bool {
	n := s.nodes[node]
	if n == nil || n.object == nil {
		return false
	}
	return len(n.below(pod.priority)) > 0 || s.Nominated(pod.Object) == node ||
		len(fitResources(fitPorts(nil, pod, &n.usage), pod, n, &n.usage)) == 0
}
