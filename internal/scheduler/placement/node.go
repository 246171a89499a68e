package placement

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// node is a Node and what is on it.
type node struct {
	// object is nil while pods name a node that does not exist.
	object *corev1.Node
	// index is the node's place in Snapshot.ordered.
	index int

	// These are read from object, to keep what each decision touches close together.
	cordoned    bool
	taints      []corev1.Taint
	allocatable amounts
	maxPods     int64
	images      map[string]int64

	usage usage
	// pods are in order of falling priority.
	pods      []*resident
	nominated []*nomination
}

func (n *node) describe(object *corev1.Node) {
	n.object, n.cordoned, n.taints = object, object.Spec.Unschedulable, object.Spec.Taints
	n.allocatable = amountsOf(object.Status.Allocatable)
	n.maxPods = object.Status.Allocatable.Pods().Value()
	n.images = map[string]int64{}
	for _, image := range object.Status.Images {
		for _, name := range image.Names {
			n.images[name] = image.SizeBytes
		}
	}
}

// below returns the pods with less than the given priority.
func (n *node) below(priority int32) []*resident {
	i := len(n.pods)
	for i > 0 && n.pods[i-1].priority < priority {
		i--
	}
	return n.pods[i:]
}

func (s *Snapshot) node(name string) *node {
	n := s.nodes[name]
	if n == nil {
		n = &node{}
		s.nodes[name] = n
	}
	return n
}

// release forgets a missing node once no pod names it.
func (s *Snapshot) release(name string) {
	if n := s.nodes[name]; n.object == nil && len(n.pods) == 0 && len(n.nominated) == 0 {
		delete(s.nodes, name)
	}
}

func (s *Snapshot) setNode(object *corev1.Node) Change {
	n := s.node(object.Name)
	old := *n
	s.countImages(n, -1)
	n.describe(object)
	s.countImages(n, +1)
	// An image's score on each node depends on how many have it.
	if s.touched(n); !maps.Equal(old.images, n.images) {
		s.classes = nil
	}
	switch {
	case old.object == nil:
		at, _ := slices.BinarySearchFunc(s.ordered, object.Name, func(n *node, name string) int {
			return strings.Compare(n.object.Name, name)
		})
		s.ordered = slices.Insert(s.ordered, at, n)
		s.renumber(at)
	case !maps.Equal(old.object.Labels, object.Labels):
		clear(s.topologies)
	case old.cordoned == n.cordoned && old.maxPods == n.maxPods && old.allocatable.equal(n.allocatable) &&
		slices.EqualFunc(old.taints, n.taints, sameTaint):
		return Change{}
	}
	return Change{lifts: allCodes}
}

func sameTaint(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }

func (s *Snapshot) removeNode(name string) Change {
	n := s.nodes[name]
	if n == nil || n.object == nil {
		return Change{}
	}
	s.countImages(n, -1)
	s.ordered = slices.Delete(s.ordered, n.index, n.index+1)
	s.renumber(n.index)
	n.object, n.images = nil, nil
	s.release(name)
	return Change{lifts: allCodes}
}

func (s *Snapshot) renumber(from int) {
	for i := from; i < len(s.ordered); i++ {
		s.ordered[i].index = i
	}
	s.classes = nil
	clear(s.topologies)
}

func (s *Snapshot) countImages(n *node, delta int) {
	for name := range n.images {
		count(s.imageSpread, name, delta)
	}
}

// topology divides the nodes into domains by the value of one label.
type topology struct {
	key string
	// domains has each node's domain by the node's index: a place in values, or noDomain.
	domains []int32
	values  []string
}

const noDomain = -1

func (s *Snapshot) topology(key string) *topology {
	if t := s.topologies[key]; t != nil {
		return t
	}
	t := &topology{key: key, domains: make([]int32, len(s.ordered))}
	seen := map[string]int32{}
	for i, n := range s.ordered {
		value, labelled := n.object.Labels[key]
		domain, known := seen[value]
		switch {
		case !labelled:
			domain = noDomain
		case !known:
			domain = int32(len(t.values))
			seen[value] = domain
			t.values = append(t.values, value)
		}
		t.domains[i] = domain
	}
	s.topologies[key] = t
	return t
}

// domainCounts is a number of pods for each domain of a topology.
type domainCounts struct {
	*topology
	counts []int32
	total  int
}

func (s *Snapshot) newDomainCounts(key string) domainCounts {
	t := s.topology(key)
	return domainCounts{topology: t, counts: make([]int32, len(t.values))}
}

// scratchDomainCounts is newDomainCounts in memory that the next scoring takes back.
func (s *Snapshot) scratchDomainCounts(key string) domainCounts {
	t, from := s.topology(key), len(s.scratch.counts)
	s.scratch.counts = append(s.scratch.counts, make([]int32, len(t.values))...)
	return domainCounts{topology: t, counts: s.scratch.counts[from:]}
}

// sumByDomain adds up a count for each node.
func (s *Snapshot) sumByDomain(key string, byNode map[*node]int) domainCounts {
	d := s.newDomainCounts(key)
	for n, pods := range byNode {
		d.add(n, pods)
	}
	return d
}

func (d *domainCounts) add(n *node, pods int) {
	if n.object != nil && d.has(n) {
		d.counts[d.domains[n.index]] += int32(pods)
		d.total += pods
	}
}

func (t *topology) has(n *node) bool { return t.domains[n.index] != noDomain }

// at is the count in n's domain, or zero if n is in none.
func (d *domainCounts) at(n *node) int64 {
	if !d.has(n) {
		return 0
	}
	return int64(d.counts[d.domains[n.index]])
}

// rejection is one that concerns n's domain.
func (d *domainCounts) rejection(code Code, n *node, selector string) Rejection {
	r := Rejection{Code: code, TopologyKey: d.key, Selector: selector, Used: d.at(n)}
	if d.has(n) {
		r.Domain = d.values[d.domains[n.index]]
	}
	return r
}
