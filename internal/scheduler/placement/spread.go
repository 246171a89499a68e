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
func (a *attempt) countSpread(constraints []constraint, required, needAllKeys bool) (all []spreadCounts) {
	var together []*topology
	for i := range constraints {
		if c := &constraints[i]; c.required == required {
			all = append(all, spreadCounts{constraint: c, domainCounts: a.snapshot.newDomainCounts(c.topologyKey)})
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

func (c *spreadCounts) hasAllKeys(n *node) bool {
	for _, t := range c.together {
		if !t.has(n) {
			return false
		}
	}
	return true
}

func (a *attempt) includes(c *spreadCounts, n *node) bool {
	return c.hasAllKeys(n) && (!c.honourAffinity || a.wantsNode(n)) && (!c.honourTaints || a.toleratesNode(n))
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
	for _, counts := range a.countSpread(a.pod.spread, true, true) {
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

// scoreSpread favours domains with few of the pod's kind. A node that lacks a
// key of the pod's own constraints scores nothing.
func (a *attempt) scoreSpread(feasible []*Verdict) {
	constraints, own := a.pod.spread, len(a.pod.spread) > 0
	if !own {
		constraints = a.defaultConstraints()
	}
	all := a.countSpread(constraints, false, own)
	if len(all) == 0 {
		return
	}
	if own {
		feasible = slices.DeleteFunc(slices.Clone(feasible), func(v *Verdict) bool { return !all[0].hasAllKeys(v.node) })
	}
	// A pod counts for more in a topology that offers more domains.
	weights := make([]float64, len(all))
	for i := range all {
		weights[i] = math.Log(float64(all[i].domainsAmong(feasible) + 2))
	}
	for _, v := range feasible {
		var crowding float64
		for i := range all {
			if c := &all[i]; c.has(v.node) {
				crowding += float64(c.at(v.node))*weights[i] + float64(c.maxSkew-1)
			}
		}
		v.Scores[PodTopologySpread] = int64(crowding + 0.5)
	}
	least, most := scoreRange(feasible, PodTopologySpread)
	for _, v := range feasible {
		if crowding := v.Scores[PodTopologySpread]; crowding == least {
			v.Scores[PodTopologySpread] = MaxScore
		} else {
			v.Scores[PodTopologySpread] = MaxScore * (most + least - crowding) / most
		}
	}
}

// domainsAmong counts the nodes with no label as one more domain, as upstream does.
func (t *topology) domainsAmong(verdicts []*Verdict) (domains int) {
	seen := make([]bool, len(t.values)+1)
	for _, v := range verdicts {
		if i := t.domains[v.node.index] - noDomain; !seen[i] {
			seen[i] = true
			domains++
		}
	}
	return domains
}
