package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// query picks the pods that all of its selectors match.
type query struct {
	selectors []*selector
	// live leaves out pods that are being deleted.
	live bool
}

func (q query) matches(pod *corev1.Pod, known namespaceLabels) bool {
	if q.live && pod.DeletionTimestamp != nil {
		return false
	}
	return !slices.ContainsFunc(q.selectors, func(s *selector) bool { return !s.matches(pod, known) })
}

func (q query) id() (id string) {
	if q.live {
		id = "live"
	}
	for _, s := range q.selectors {
		id += ";" + s.id
	}
	return id
}

// tally is how many pods on each node match a query.
type tally struct {
	query
	byNode map[*node]int
	// asked is whether a decision has used the tally since the last sweep.
	asked bool
}

// minSweep is how many tallies a census keeps before it looks for unused ones.
const minSweep = 512

// census answers queries about placed pods. A query is counted once, from the
// pods that have its rarest label, and kept current from then on.
type census struct {
	namespaces namespaceLabels
	// pods has each pod and its node, by namespace and then by each of its labels.
	pods    map[string]map[label]map[*corev1.Pod]*node
	tallies map[string]*tally
	index   selectorIndex[*tally]
	sweepAt int
}

func newCensus(namespaces namespaceLabels) census {
	return census{
		namespaces: namespaces,
		pods:       map[string]map[label]map[*corev1.Pod]*node{},
		tallies:    map[string]*tally{},
		index:      newSelectorIndex[*tally](),
		sweepAt:    minSweep,
	}
}

func (c *census) add(pod *corev1.Pod, n *node, delta int) {
	byLabel := c.pods[pod.Namespace]
	if byLabel == nil {
		byLabel = map[label]map[*corev1.Pod]*node{}
	}
	for l := range labelsOf(pod) {
		putNested(byLabel, l, pod, n, delta > 0)
	}
	put(c.pods, pod.Namespace, byLabel, len(byLabel) > 0)
	c.index.candidates(pod, func(t *tally) {
		if t.matches(pod, c.namespaces) {
			count(t.byNode, n, delta)
		}
	})
}

// count returns how many pods on each node match. The caller must not change the result.
func (c *census) count(q query) map[*node]int {
	id := q.id()
	t := c.tallies[id]
	if t == nil {
		if len(c.tallies) >= c.sweepAt {
			c.sweep()
		}
		t = &tally{query: q, byNode: c.scan(q)}
		c.tallies[id] = t
		c.index.add(t, q.selectors[0])
	}
	t.asked = true
	return t.byNode
}

func (c *census) scan(q query) map[*node]int {
	byNode := map[*node]int{}
	first := q.selectors[0]
	scanNamespace := func(byLabel map[label]map[*corev1.Pod]*node) {
		for _, anchor := range first.anchors(func(l label) int { return len(byLabel[l]) }) {
			for pod, n := range byLabel[anchor] {
				if q.matches(pod, c.namespaces) {
					byNode[n]++
				}
			}
		}
	}
	if first.namespaceSelector == nil {
		for _, namespace := range first.namespaces {
			scanNamespace(c.pods[namespace])
		}
		return byNode
	}
	for namespace, byLabel := range c.pods {
		if first.covers(namespace, c.namespaces) {
			scanNamespace(byLabel)
		}
	}
	return byNode
}

func (c *census) sweep() {
	for id, t := range c.tallies {
		if !t.asked {
			c.drop(id, t)
		}
		t.asked = false
	}
	c.sweepAt = len(c.tallies) + max(minSweep, len(c.tallies)/2)
}

func (c *census) drop(id string, t *tally) {
	c.index.remove(t)
	delete(c.tallies, id)
}

// relabelled forgets the tallies that a change to a namespace's labels makes wrong.
func (c *census) relabelled(namespace string) {
	if len(c.pods[namespace]) == 0 {
		return
	}
	for id, t := range c.tallies {
		if slices.ContainsFunc(t.selectors, func(s *selector) bool { return s.namespaceSelector != nil }) {
			c.drop(id, t)
		}
	}
}
