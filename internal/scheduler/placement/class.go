package placement

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// mostClasses bounds what each change of a node costs.
const mostClasses = 16

// class is the pods that ask the same of a node itself, whatever they ask of its other pods.
// It keeps each node's answer to them, so that a decision looks afresh only at the nodes that changed.
type class struct {
	model *Pod
	// answers are by the node's index.
	answers []answer
	stale   []*node
}

type answer struct {
	fits bool
	// discouraged is set if a taint lowers the node's score.
	discouraged bool
	// score is the weighted sum of the plugins that compare the node with no other.
	score int16
	pods  int32
}

// Choose gives the Node, and for a pod that fits nowhere everything else, that Decide does.
// For most pods that fit it leaves out the Verdicts, and takes a small part of the time.
func (s *Snapshot) Choose(pod *Pod, d *Decision) {
	if n := (&attempt{snapshot: s, pod: pod}).shortcut(); n != nil {
		*d = Decision{Node: n.object.Name, Verdicts: d.Verdicts[:0], rejections: d.rejections, feasible: d.feasible}
		return
	}
	s.Decide(pod, d)
}

// shortcut returns the best node, or nil if it takes a whole decision to tell.
func (a *attempt) shortcut() *node {
	s := a.snapshot
	if len(s.nominations) > 0 || len(a.pod.claims) > 0 || len(a.pod.preferredNodes()) > 0 ||
		a.prepare() != nil || a.names != nil || len(a.pulls()) > 0 {
		return nil
	}
	answers := a.class().answers
	a.answers = answers
	ruled := len(a.spread)+len(a.affinity.wanted)+len(a.affinity.unwanted)+len(a.affinity.unwelcome) > 0
	var scratch []Rejection
	feasible := s.scratch.feasible[:0]
	for i, answer := range answers {
		if answer.fits && ruled {
			scratch = a.affinity.filter(a.filterSpread(scratch[:0], s.ordered[i]), s.ordered[i])
		}
		if answer.fits && len(scratch) == 0 {
			if answer.discouraged {
				return nil
			}
			feasible = append(feasible, int32(i))
		}
	}
	if s.scratch.feasible = feasible; len(feasible) == 0 {
		return nil
	}
	winner, highest, weight := int32(0), int64(-1), PodTopologySpread.Weight()
	for i, spread := range a.spreadScores(feasible) {
		at := feasible[i]
		if total := int64(answers[at].score) + weight*spread; beats(total, int64(answers[at].pods), highest, int64(answers[winner].pods)) {
			winner, highest = at, total
		}
	}
	return s.ordered[winner]
}

// class returns the pod's class with current answers. The most recently used comes first in the snapshot.
func (a *attempt) class() *class {
	s := a.snapshot
	var c *class
	if i := slices.IndexFunc(s.classes, func(c *class) bool { return c.model.asksAs(a.pod) }); i >= 0 {
		c = s.classes[i]
		s.classes = slices.Delete(s.classes, i, i+1)
	} else {
		c = &class{model: a.pod, answers: make([]answer, len(s.ordered)), stale: slices.Clone(s.ordered)}
	}
	s.classes = slices.Insert(s.classes[:min(len(s.classes), mostClasses-1)], 0, c)

	alone, verdict := attempt{snapshot: s, pod: a.pod, nodeAffinity: a.nodeAffinity}, []*Verdict{{}}
	var rejections []Rejection
	for _, n := range c.stale {
		c.answers[n.index] = answer{}
		if rejections = alone.runFilters(rejections[:0], n, &n.usage); len(rejections) == 0 {
			*verdict[0] = Verdict{node: n}
			alone.scoreAlone(verdict)
			c.answers[n.index] = answer{fits: true, discouraged: alone.discouragements(n) > 0, score: int16(verdict[0].Scores.Total()), pods: int32(n.usage.pods)}
		}
	}
	c.stale = c.stale[:0]
	return c
}

// touched notes that a node or its pods have changed. A class that nobody has asked for in a long while is dropped.
func (s *Snapshot) touched(n *node) {
	if n.object == nil {
		return
	}
	s.classes = slices.DeleteFunc(s.classes, func(c *class) bool {
		if len(c.stale) == 0 || c.stale[len(c.stale)-1] != n {
			c.stale = append(c.stale, n)
		}
		return len(c.stale) > len(s.ordered)
	})
}

// asksAs says whether two pods without claims get the same from the filters and scores that look at one node alone.
func (p *Pod) asksAs(other *Pod) bool {
	a, b := &p.Object.Spec, &other.Object.Spec
	sameImage := func(a, b corev1.Container) bool { return a.Image == b.Image }
	return p.requests.equal(other.requests) && p.weight == other.weight && slices.Equal(p.ports, other.ports) &&
		maps.Equal(a.NodeSelector, b.NodeSelector) && reflect.DeepEqual(p.nodeAffinity(), other.nodeAffinity()) &&
		slices.EqualFunc(a.InitContainers, b.InitContainers, sameImage) && slices.EqualFunc(a.Containers, b.Containers, sameImage) &&
		slices.EqualFunc(a.Tolerations, b.Tolerations, func(a, b corev1.Toleration) bool { return a.MatchToleration(&b) })
}

func (p *Pod) nodeAffinity() *corev1.NodeAffinity {
	if affinity := p.Object.Spec.Affinity; affinity != nil {
		return affinity.NodeAffinity
	}
	return nil
}

func (p *Pod) preferredNodes() []corev1.PreferredSchedulingTerm {
	if affinity := p.nodeAffinity(); affinity != nil {
		return affinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}
