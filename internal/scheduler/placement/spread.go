package placement

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// constraint is one topology spread constraint.
type constraint struct {
	selector
	topologyKey         string
	required            bool
	maxSkew, minDomains int64
	// A node that fails an honoured test is no part of any domain.
	honourAffinity, honourTaints bool
}

func constraintsOf(pod *corev1.Pod) (constraints []constraint) {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		own := labels.Set{}
		for _, key := range c.MatchLabelKeys {
			if value, has := pod.Labels[key]; has {
				own[key] = value
			}
		}
		constraints = append(constraints, constraint{
			selector:       newSelector([]string{pod.Namespace}, nil, narrow(parseSelector(c.LabelSelector), labels.SelectorFromValidatedSet(own))),
			topologyKey:    c.TopologyKey,
			required:       c.WhenUnsatisfiable == corev1.DoNotSchedule,
			maxSkew:        int64(c.MaxSkew),
			minDomains:     int64(ptr.Deref(c.MinDomains, 1)),
			honourAffinity: ptr.Deref(c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor,
			honourTaints:   ptr.Deref(c.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor,
		})
	}
	return constraints
}

func narrow(selector, by labels.Selector) labels.Selector {
	requirements, _ := by.Requirements()
	return selector.Add(requirements...)
}

// defaultConstraints spread a pod that has none of its own away from its peers.
func (a *attempt) defaultConstraints() []constraint {
	peers := a.snapshot.peers.of(a.pod.Object)
	if peers.Empty() {
		return nil
	}
	selector := newSelector([]string{a.pod.Object.Namespace}, nil, peers)
	return []constraint{
		{selector: selector, topologyKey: corev1.LabelHostname, maxSkew: 3, honourAffinity: true},
		{selector: selector, topologyKey: corev1.LabelTopologyZone, maxSkew: 5, honourAffinity: true},
	}
}

// spreadCounts is how many of a constraint's pods each domain has.
type spreadCounts struct {
	*constraint
	domainCounts
	// together are the topologies that a node must all be in to count.
	together []*topology
}

func (c *constraint) query() query { return query{selectors: []*selector{&c.selector}, live: true} }

// countSpread counts for those of the constraints that are required, or that are not.
func (a *attempt) countSpread(constraints []constraint, required, needAllKeys bool, newCounts func(key string) domainCounts) (all []spreadCounts) {
	var together []*topology
	for i := range constraints {
		if c := &constraints[i]; c.required == required {
			all = append(all, spreadCounts{constraint: c, domainCounts: newCounts(c.topologyKey)})
			if needAllKeys {
				together = append(together, a.snapshot.topology(c.topologyKey))
			}
		}
	}
	for i := range all {
		c := &all[i]
		c.together = together
		// Upstream counts no pods for an empty selector.
		if c.labels.Empty() || len(c.values) == 0 {
			continue
		}
		for n, pods := range a.snapshot.census.count(c.query()) {
			if n.object != nil && a.includes(c, n) {
				c.add(n, pods)
			}
		}
	}
	return all
}

func (c *spreadCounts) hasAllKeys(index int) bool {
	for _, t := range c.together {
		if t.domains[index] == noDomain {
			return false
		}
	}
	return true
}

func (a *attempt) includes(c *spreadCounts, n *node) bool {
	return c.hasAllKeys(n.index) && (!c.honourAffinity || a.wantsNode(n)) && (!c.honourTaints || a.toleratesNode(n))
}

// spreadRule is a required constraint as it stands for one pod.
type spreadRule struct {
	spreadCounts
	// eligible are the domains that have a node that counts.
	eligible []int32
	// fewest is the count in the emptiest of them, and self what the pod would add to its own.
	fewest, self int64
}

func (a *attempt) prepareSpread() {
	for _, counts := range a.countSpread(a.pod.spread, true, true, a.snapshot.newDomainCounts) {
		rule := spreadRule{spreadCounts: counts, eligible: make([]int32, 0, len(counts.values))}
		seen := make([]bool, len(rule.values))
		for i, n := range a.snapshot.ordered {
			if domain := rule.domains[i]; domain != noDomain && !seen[domain] && a.includes(&rule.spreadCounts, n) {
				seen[domain] = true
				rule.eligible = append(rule.eligible, domain)
			}
		}
		if rule.matches(a.pod.Object, nil) {
			rule.self = 1
		}
		rule.findFewest()
		a.spread = append(a.spread, rule)
	}
}

func (r *spreadRule) findFewest() {
	r.fewest = 0
	if int64(len(r.eligible)) < max(1, r.minDomains) {
		return
	}
	r.fewest = math.MaxInt32
	for _, domain := range r.eligible {
		r.fewest = min(r.fewest, int64(r.counts[domain]))
	}
}

func (a *attempt) supposeSpread(other *Pod, n *node, delta int) {
	for i := range a.spread {
		if r := &a.spread[i]; !r.labels.Empty() && r.query().matches(other.Object, nil) && a.includes(&r.spreadCounts, n) {
			r.add(n, delta)
			r.findFewest()
		}
	}
}

func (a *attempt) filterSpread(out []Rejection, n *node) []Rejection {
	for i := range a.spread {
		switch r := &a.spread[i]; {
		case !r.has(n):
			out = append(out, r.rejection(NoTopologyLabel, n, r.text))
		case r.at(n)+r.self > r.fewest+r.maxSkew:
			rejection := r.rejection(TopologySpread, n, r.text)
			rejection.Need, rejection.Capacity = r.self, r.fewest+r.maxSkew
			out = append(out, rejection)
		}
	}
	return out
}

func (a *attempt) scoreSpread(feasible []*Verdict) {
	indexes := a.snapshot.scratch.feasible[:0]
	for _, v := range feasible {
		indexes = append(indexes, int32(v.node.index))
	}
	a.snapshot.scratch.feasible = indexes
	for i, score := range a.spreadScores(indexes) {
		feasible[i].Scores[PodTopologySpread] = score
	}
}

// spreadScores scores the nodes that have these indexes, and favours domains with few of the pod's
// kind. A node that lacks a key of the pod's own constraints scores nothing. The next call overwrites the result.
func (a *attempt) spreadScores(feasible []int32) []int64 {
	scores := slices.Grow(a.snapshot.scratch.scores[:0], len(feasible))[:len(feasible)]
	a.snapshot.scratch.scores = scores
	clear(scores)
	constraints, own := a.pod.spread, len(a.pod.spread) > 0
	if !own {
		constraints = a.defaultConstraints()
	}
	a.snapshot.scratch.counts = a.snapshot.scratch.counts[:0]
	all := a.countSpread(constraints, false, own, a.snapshot.scratchDomainCounts)
	if len(all) == 0 {
		return scores
	}
	// A pod counts for more in a topology that offers more domains.
	weights := make([]float64, len(all))
	for i := range all {
		weights[i] = math.Log(float64(all[i].domainsAmong(feasible, &a.snapshot.scratch.seen) + 2))
	}
	const unscored = -1
	least, most := int64(math.MaxInt64), int64(0)
	for f, index := range feasible {
		if !all[0].hasAllKeys(int(index)) {
			scores[f] = unscored
			continue
		}
		var crowding float64
		for i := range all {
			if c := &all[i]; c.domains[index] != noDomain {
				crowding += float64(c.counts[c.domains[index]])*weights[i] + float64(c.maxSkew-1)
			}
		}
		scores[f] = int64(crowding + 0.5)
		least, most = min(least, scores[f]), max(most, scores[f])
	}
	for f, crowding := range scores {
		switch crowding {
		case unscored:
			scores[f] = 0
		case least:
			scores[f] = MaxScore
		default:
			scores[f] = MaxScore * (most + least - crowding) / most
		}
	}
	return scores
}

// domainsAmong counts the nodes with no label as one more domain, as upstream does.
func (c *spreadCounts) domainsAmong(feasible []int32, scratch *[]bool) (domains int) {
	seen := append((*scratch)[:0], make([]bool, len(c.values)+1)...)
	*scratch = seen
	for _, index := range feasible {
		if i := c.domains[index] - noDomain; !seen[i] && c.hasAllKeys(int(index)) {
			seen[i] = true
			domains++
		}
	}
	return domains
}
