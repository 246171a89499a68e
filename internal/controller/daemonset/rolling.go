package daemonset

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func (p *planner) resolveLimits() {
	strategy := p.Set.Spec.UpdateStrategy
	if strategy.Type != appsv1.RollingUpdateDaemonSetStrategyType {
		return
	}
	if limits := strategy.RollingUpdate; limits != nil {
		nodes := max(int(p.Status.DesiredNumberScheduled), 1)
		// A limit that is absent counts as zero.
		p.maxSurge, _ = intstr.GetScaledValueFromIntOrPercent(limits.MaxSurge, nodes, true)
		p.maxUnavailable, _ = intstr.GetScaledValueFromIntOrPercent(limits.MaxUnavailable, nodes, true)
	}
	if p.maxSurge == 0 {
		p.maxUnavailable = max(p.maxUnavailable, 1)
	}
}

// roll replaces outdated pods: those that are not available at once, the rest as the limit allows.
func (p *planner) roll(sites []*site) {
	budget := p.maxUnavailable
	if p.maxSurge > 0 {
		budget = p.maxSurge
	}
	var serving []*site
	for _, site := range sites {
		if p.usesBudget(site) {
			budget--
		}
		switch {
		case site.outdated == nil || site.updated != nil:
		case p.available(site.outdated):
			serving = append(serving, site)
		default:
			p.replace(site)
		}
	}
	for _, site := range serving[:min(max(budget, 0), len(serving))] {
		p.replace(site)
	}
}

// usesBudget reports whether a node has two pods, for a set that surges, or else no available one.
func (p *planner) usesBudget(site *site) bool {
	switch {
	case p.maxSurge > 0:
		return site.updated != nil && site.outdated != nil
	case site.updated != nil:
		return !p.available(site.updated)
	case site.outdated != nil:
		return !p.available(site.outdated)
	}
	return site.fit == Fits
}

func (p *planner) replace(site *site) {
	if p.maxSurge > 0 && site.fit == Fits {
		p.Create = append(p.Create, site.node)
	} else {
		p.remove(site.outdated, Outdated)
	}
}
