package explain

import (
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller/nodelifecycle"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/view"
)

// The causes of a node's state.
const (
	NodeSilent   Cause = "NodeSilent"
	NodeNotReady Cause = "NodeNotReady"
	NodePressure Cause = "NodePressure"
	Cordoned     Cause = "Cordoned"
)

const shownPods = 10

func readiness(node *corev1.Node) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{Status: corev1.ConditionUnknown, LastTransitionTime: node.CreationTimestamp}
}

func explainNode(v *view.View, node *corev1.Node, e *Explanation) {
	ready := readiness(node)
	overdue := e.showHeartbeat(v, node)
	pressure := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains([]corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}, c.Type)
	})
	switch {
	case ready.Status == corev1.ConditionUnknown:
		e.is(NodeSilent, "is NotReady since %s, because its agent has stopped reporting", when(ready.LastTransitionTime.Time, v.Now))
		e.show("Heartbeat", "The control plane cannot tell a dead machine from a cut network, so its containers may still run.")
		e.afterFailure(v, node)
	case ready.Status == corev1.ConditionFalse:
		e.is(NodeNotReady, "says that it is not ready, since %s: %s", when(ready.LastTransitionTime.Time, v.Now), ready.Message)
		e.afterFailure(v, node)
	case overdue:
		e.is(NodeSilent, "still shows as Ready, but has missed its heartbeats")
	case pressure >= 0:
		c := node.Status.Conditions[pressure]
		e.is(NodePressure, "is Ready but has had %s since %s", c.Type, when(c.LastTransitionTime.Time, v.Now))
		e.then("It evicts pods until the pressure ends, first those that use more than they request.")
	case node.Spec.Unschedulable:
		e.is(Cordoned, "is Ready but cordoned, so it keeps its pods and gets no new ones")
		e.then("To end that: kubectl uncordon %s", node.Name)
	case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }):
		e.is(Healthy, "is Ready, and takes only the pods that tolerate its taints")
	default:
		e.is(Healthy, "is Ready and takes new pods")
	}
	for _, taint := range node.Spec.Taints {
		e.show("Taints", "%s %s", taint.ToString(), map[corev1.TaintEffect]string{
			corev1.TaintEffectNoSchedule:       "keeps away new pods that do not tolerate it.",
			corev1.TaintEffectPreferNoSchedule: "makes it the last choice for pods that do not tolerate it.",
			corev1.TaintEffectNoExecute:        "also evicts the running pods that do not tolerate it.",
		}[taint.Effect])
	}
}

// heartbeat returns when the node last renewed its lease, or the zero time, and whether it has missed some.
func heartbeat(v *view.View, node *corev1.Node) (renewed time.Time, overdue bool) {
	lease, err := view.Get[*coordinationv1.Lease](v, corev1.NamespaceNodeLease, node.Name)
	if err != nil || lease.Spec.RenewTime == nil {
		return time.Time{}, false
	}
	renewed = lease.Spec.RenewTime.Time
	return renewed, v.Now.Sub(renewed) > 2*v.TimeScale.LeaseRenewal()
}

// showHeartbeat says whether the node has missed some.
func (e *Explanation) showHeartbeat(v *view.View, node *corev1.Node) bool {
	renewed, overdue := heartbeat(v, node)
	if renewed.IsZero() {
		return false
	}
	e.show("Heartbeat", "Its lease was last renewed at %s. That is due every %s, and %s of silence makes a node NotReady.",
		when(renewed, v.Now), span(v.TimeScale.LeaseRenewal()), span(v.TimeScale.NodeGrace()))
	if overdue && readiness(node).Status == corev1.ConditionTrue {
		e.then("Unless it reports, it becomes NotReady at about %s.", when(renewed.Add(v.TimeScale.NodeGrace()), v.Now))
	}
	return overdue
}

func (e *Explanation) afterFailure(v *view.View, node *corev1.Node) {
	pods, _ := view.Where[*corev1.Pod](v, "", field("spec.nodeName", node.Name))
	pods = slices.DeleteFunc(slices.Clone(pods), podstatus.Finished)
	for _, pod := range pods[:min(len(pods), shownPods)] {
		e.show("Its pods", "%s/%s %s.", pod.Namespace, pod.Name, fate(v, pod, node))
	}
	if len(pods) > shownPods {
		e.show("Its pods", "And %d more.", len(pods)-shownPods)
	}
	if v.Coracle {
		e.then("coracle status shows whether it is off or partitioned; coracle node start or heal brings it back.")
	} else {
		e.then("Check the machine, its kubelet, and its network path to the API server.")
	}
}

// eviction says when a pod's stay on a tainted node ends, as the rest of a sentence about it.
func eviction(v *view.View, pod *corev1.Pod, stay nodelifecycle.Stay) string {
	limit := v.TimeScale.Of(stay.For)
	switch {
	case limit == 0:
		return "is about to be evicted, because it does not tolerate " + stay.Taint.Key
	case stay.Taint.TimeAdded == nil:
		return fmt.Sprintf("is evicted within %s, when its toleration of %s runs out", span(limit), stay.Taint.Key)
	}
	from := stay.Taint.TimeAdded.Time
	if placed := podstatus.Condition(&pod.Status, corev1.PodScheduled); placed != nil && placed.LastTransitionTime.After(from) {
		from = placed.LastTransitionTime.Time
	}
	return fmt.Sprintf("is evicted at %s, when its toleration of %s for %s runs out", when(from.Add(limit), v.Now), stay.Taint.Key, span(limit))
}

// fate says what a failed node's taints mean for a pod, as the rest of a sentence about it.
func fate(v *view.View, pod *corev1.Pod, node *corev1.Node) string {
	if pod.DeletionTimestamp != nil {
		return "is deleted, and stays Terminating until the node returns, is deleted or is tainted out-of-service"
	}
	if stay := nodelifecycle.Tolerance(pod, node.Spec.Taints); stay.Taint != nil {
		return eviction(v, pod, stay)
	}
	if nodelifecycle.Tolerance(pod, nodelifecycle.Taints(node, true, v.Now)).Taint == nil {
		return "tolerates the node's failure for good, so it is not evicted"
	}
	var zones nodelifecycle.Zones
	nodes, _ := view.List[*corev1.Node](v, "")
	for _, other := range nodes {
		zones.Add(other, 1)
	}
	if _, taints := zones.Pace(node).Interval(); !taints {
		return "is not evicted while so many nodes are down, since the fault is then more likely the network's"
	}
	return "is evicted once the node has had its NoExecute taint, which nodes get one at a time, and its toleration runs out"
}
