package placement

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// term is one pod affinity or anti-affinity term.
type term struct {
	selector
	topologyKey string
	required    bool
	// weight is negative for anti-affinity. A required term has 1 or -1.
	weight int32
}

func (t *term) forbids() bool { return t.required && t.weight < 0 }

func termsOf(pod *corev1.Pod) (terms []term) {
	collect := func(sign int32, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for _, t := range required {
			terms = append(terms, term{selector: termSelector(pod, t), topologyKey: t.TopologyKey, required: true, weight: sign})
		}
		for _, w := range preferred {
			t := w.PodAffinityTerm
			terms = append(terms, term{selector: termSelector(pod, t), topologyKey: t.TopologyKey, weight: sign * w.Weight})
		}
	}
	if pod.Spec.Affinity == nil {
		return nil
	}
	if a := pod.Spec.Affinity.PodAffinity; a != nil {
		collect(+1, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := pod.Spec.Affinity.PodAntiAffinity; a != nil {
		collect(-1, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return terms
}

// termSelector leaves matchLabelKeys and mismatchLabelKeys to the API server,
// which merges them into the label selector when it creates the pod.
func termSelector(pod *corev1.Pod, t corev1.PodAffinityTerm) selector {
	namespaces := slices.Compact(slices.Sorted(slices.Values(t.Namespaces)))
	var namespaceSelector labels.Selector
	if t.NamespaceSelector != nil {
		namespaceSelector = parseSelector(t.NamespaceSelector)
	} else if len(namespaces) == 0 {
		namespaces = []string{pod.Namespace}
	}
	return newSelector(namespaces, namespaceSelector, parseSelector(t.LabelSelector))
}

type termID struct {
	selector, topologyKey string
	required              bool
	weight                int32
}

// heldTerm is a term, and how many pods on each node have it.
type heldTerm struct {
	*term
	byNode map[*node]int
}

// heldTerms are the distinct terms of the placed pods, which bear on newcomers too.
type heldTerms struct {
	byID  map[termID]*heldTerm
	index selectorIndex[*heldTerm]
}

func newHeldTerms() heldTerms {
	return heldTerms{byID: map[termID]*heldTerm{}, index: newSelectorIndex[*heldTerm]()}
}

func (h *heldTerms) add(pod *Pod, n *node, delta int) {
	for i := range pod.terms {
		t := &pod.terms[i]
		id := termID{t.id, t.topologyKey, t.required, t.weight}
		held := h.byID[id]
		if held == nil {
			held = &heldTerm{term: t, byNode: map[*node]int{}}
			h.byID[id] = held
			h.index.add(held, &t.selector)
		}
		if count(held.byNode, n, delta); len(held.byNode) == 0 {
			delete(h.byID, id)
			h.index.remove(held)
		}
	}
}

// termCounts is how many pods in each domain count towards a term.
type termCounts struct {
	*term
	domainCounts
}

// affinityRules are the required terms that bear on one pod.
type affinityRules struct {
	// partners are the pods that match all the affinity terms; no other satisfies any of them.
	partners query
	wanted   []termCounts
	unwanted []termCounts
	// unwelcome counts, for each topology key, the pods whose anti-affinity selects this pod.
	unwelcome []domainCounts
	// selfSufficient lets the first pod of a group that wants only its own kind start anywhere.
	selfSufficient bool
}

func (a *attempt) prepareAffinity() {
	s, r := a.snapshot, &a.affinity
	for i := range a.pod.terms {
		switch t := &a.pod.terms[i]; {
		case t.forbids():
			r.unwanted = append(r.unwanted, termCounts{t, s.sumByDomain(t.topologyKey, s.census.count(t.query()))})
		case t.required:
			r.partners.selectors = append(r.partners.selectors, &t.selector)
			r.wanted = append(r.wanted, termCounts{term: t})
		}
	}
	for i := range r.wanted {
		r.wanted[i].domainCounts = s.sumByDomain(r.wanted[i].topologyKey, s.census.count(r.partners))
	}
	r.selfSufficient = r.partners.matches(a.pod.Object, s.namespaces)
	s.terms.index.candidates(a.pod.Object, func(held *heldTerm) {
		if held.forbids() && held.matches(a.pod.Object, s.namespaces) {
			counts := s.countsFor(&r.unwelcome, held.topologyKey)
			for n, pods := range held.byNode {
				counts.add(n, pods)
			}
		}
	})
}

func (t *term) query() query { return query{selectors: []*selector{&t.selector}} }

// countsFor finds or adds the entry for a topology key in a list that is in order of keys.
func (s *Snapshot) countsFor(list *[]domainCounts, key string) *domainCounts {
	i, found := slices.BinarySearchFunc(*list, key, func(d domainCounts, key string) int { return strings.Compare(d.key, key) })
	if !found {
		*list = slices.Insert(*list, i, s.newDomainCounts(key))
	}
	return &(*list)[i]
}

func (a *attempt) supposeAffinity(other *Pod, n *node, delta int) {
	s, r := a.snapshot, &a.affinity
	if r.partners.matches(other.Object, s.namespaces) {
		for i := range r.wanted {
			r.wanted[i].add(n, delta)
		}
	}
	for i := range r.unwanted {
		if r.unwanted[i].matches(other.Object, s.namespaces) {
			r.unwanted[i].add(n, delta)
		}
	}
	for i := range other.terms {
		if t := &other.terms[i]; t.forbids() && t.matches(a.pod.Object, s.namespaces) {
			s.countsFor(&r.unwelcome, t.topologyKey).add(n, delta)
		}
	}
}

func (r *affinityRules) filter(out []Rejection, n *node) []Rejection {
	for i := range r.wanted {
		if t := &r.wanted[i]; !t.has(n) || t.at(n) == 0 && !r.firstOfItsKind() {
			out = append(out, t.rejection(PodAffinity, n, t.text))
		}
	}
	for i := range r.unwanted {
		if t := &r.unwanted[i]; t.at(n) > 0 {
			out = append(out, t.rejection(PodAntiAffinity, n, t.text))
		}
	}
	for i := range r.unwelcome {
		if counts := &r.unwelcome[i]; counts.at(n) > 0 {
			out = append(out, counts.rejection(ExistingAntiAffinity, n, ""))
		}
	}
	return out
}

func (r *affinityRules) firstOfItsKind() bool {
	return r.selfSufficient && !slices.ContainsFunc(r.wanted, func(t termCounts) bool { return t.total > 0 })
}

// pulls weighs the pod's preferences about others, and theirs about it, for each topology key.
func (a *attempt) pulls() (pull []domainCounts) {
	s := a.snapshot
	add := func(t *term, byNode map[*node]int) {
		counts := s.countsFor(&pull, t.topologyKey)
		for n, pods := range byNode {
			counts.add(n, pods*int(t.weight))
		}
	}
	for i := range a.pod.terms {
		if t := &a.pod.terms[i]; !t.required {
			add(t, s.census.count(t.query()))
		}
	}
	s.terms.index.candidates(a.pod.Object, func(held *heldTerm) {
		if !held.forbids() && held.matches(a.pod.Object, s.namespaces) {
			add(held.term, held.byNode)
		}
	})
	return pull
}

func (a *attempt) scoreAffinity(feasible []*Verdict) {
	pull := a.pulls()
	if len(pull) == 0 {
		return
	}
	for _, v := range feasible {
		for i := range pull {
			v.Scores[InterPodAffinity] += pull[i].at(v.node)
		}
	}
	least, most := scoreRange(feasible, InterPodAffinity)
	for _, v := range feasible {
		v.Scores[InterPodAffinity] = int64(MaxScore * (float64(v.Scores[InterPodAffinity]-least) / float64(max(1, most-least))))
	}
}
