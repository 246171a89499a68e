package explain

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller/daemonset"
	"github.com/coracle/coracle/internal/view"
)

// NoNodeFits is a DaemonSet that runs nowhere.
const NoNodeFits Cause = "NoNodeFits"

func explainDaemonSet(v *view.View, set *appsv1.DaemonSet, e *Explanation) {
	pods, ok := e.podsOf(v, set)
	if !ok {
		return
	}
	nodes, sawNodes := view.List[*corev1.Node](v, "")
	revisions, sawRevisions := childrenOf[*appsv1.ControllerRevision](v, set)
	if !sawNodes || !sawRevisions {
		e.is(Unknown, "has %d of %s available, which cannot be explained without the nodes and its revisions", set.Status.NumberAvailable, count(set.Status.DesiredNumberScheduled, "pod"))
		return
	}
	if len(revisions) == 0 || set.Status.ObservedGeneration < set.Generation {
		e.is(Reconciling, "has changed, and its controller has yet to catch up")
		e.recall(v, eventsOf(v, set))
		return
	}
	latest := slices.MaxFunc(revisions, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	plan := daemonset.Decide(daemonset.State{Set: set, Hash: latest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], Nodes: nodes, Pods: pods, Now: v.Now})
	e.showUnfitNodes(set, nodes)
	e.daemonPlan(v, set, pods, plan)
}

func (e *Explanation) daemonPlan(v *view.View, set *appsv1.DaemonSet, pods []*corev1.Pod, plan daemonset.Plan) {
	has, wanted := plan.Status, plan.Status.DesiredNumberScheduled
	switch outdated := has.UpdatedNumberScheduled < wanted; {
	case wanted == 0:
		e.is(NoNodeFits, "runs on no node, because none fits it")
	case len(plan.Create) > 0:
		e.aboutToCreate(v, set, len(plan.Create))
	case len(plan.Delete) > 0:
		e.is(Reconciling, "is about to have its pod %s deleted (%s)", plan.Delete[0].Pod.Name, plan.Delete[0].Why)
		e.Because = about(v, plan.Delete[0].Pod, explainPod)
	case outdated && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		e.is(RolloutHeld, "has updated %d of its %s, and with the OnDelete strategy replaces the others only when you delete them", has.UpdatedNumberScheduled, count(wanted, "pod"))
	case outdated:
		e.is(RolloutWaiting, "has updated %d of its %s, and replaces no more until those under way are available", has.UpdatedNumberScheduled, count(wanted, "pod"))
		e.then("To go back: %s", e.kubectl("rollout undo daemonset/%s", set.Name))
		e.blame(v, pods, set.Spec.MinReadySeconds)
	case has.NumberAvailable < wanted:
		e.is(PodsUnavailable, "is available on %d of its %s", has.NumberAvailable, count(wanted, "node"))
		e.blame(v, pods, set.Spec.MinReadySeconds)
	default:
		e.is(Healthy, "is available on each node that fits it, %d in all", wanted)
	}
}

func (e *Explanation) showUnfitNodes(set *appsv1.DaemonSet, nodes []*corev1.Node) {
	fit, names := daemonset.Fitter(set), map[daemonset.Fit][]string{}
	for _, node := range nodes {
		verdict := fit(node)
		names[verdict] = append(names[verdict], node.Name)
	}
	show := func(verdict daemonset.Fit, why string) {
		if len(names[verdict]) > 0 {
			e.show("Nodes left out", "%s: %s.", why, some(names[verdict]))
		}
	}
	show(daemonset.NotSelected, "Not chosen by its nodeSelector or affinity")
	show(daemonset.Tainted, "With a NoSchedule taint that it does not tolerate")
	show(daemonset.Evicting, "With a NoExecute taint that it does not tolerate")
}
