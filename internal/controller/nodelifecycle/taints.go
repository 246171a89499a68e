package nodelifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nodeutil "k8s.io/component-helpers/node/util"
)

// status is empty for a condition that the node has never had.
func status(node *corev1.Node, kind corev1.NodeConditionType) corev1.ConditionStatus {
	if _, condition := nodeutil.GetNodeCondition(&node.Status, kind); condition != nil {
		return condition.Status
	}
	return ""
}

// Taints returns a node's taints, with those that its conditions and its cordon
// call for and without those that they no longer do. A node that is not Ready
// has a NoExecute taint only if evict is set.
func Taints(node *corev1.Node, evict bool, now time.Time) []corev1.Taint {
	ready := status(node, corev1.NodeReady)
	has := func(kind corev1.NodeConditionType) bool { return status(node, kind) == corev1.ConditionTrue }
	taints := slices.Clone(node.Spec.Taints)
	for _, managed := range []struct {
		key    string
		effect corev1.TaintEffect
		wanted bool
	}{
		{corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable},
		{corev1.TaintNodeNotReady, corev1.TaintEffectNoSchedule, ready == corev1.ConditionFalse},
		{corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule, ready == corev1.ConditionUnknown},
		{corev1.TaintNodeMemoryPressure, corev1.TaintEffectNoSchedule, has(corev1.NodeMemoryPressure)},
		{corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule, has(corev1.NodeDiskPressure)},
		{corev1.TaintNodePIDPressure, corev1.TaintEffectNoSchedule, has(corev1.NodePIDPressure)},
		{corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule, has(corev1.NodeNetworkUnavailable)},
		{corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute, evict && ready == corev1.ConditionFalse},
		{corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute, evict && ready == corev1.ConditionUnknown},
	} {
		taint := corev1.Taint{Key: managed.key, Effect: managed.effect, TimeAdded: &metav1.Time{Time: now}}
		switch i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); {
		case managed.wanted && i < 0:
			taints = append(taints, taint)
		case !managed.wanted && i >= 0:
			taints = slices.Delete(taints, i, i+1)
		}
	}
	return taints
}

// evicting says whether a node already has a NoExecute taint for not being Ready.
func evicting(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectNoExecute && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
	})
}

// Silenced returns a copy of a node with the conditions of one that is no longer heard from.
func Silenced(node *corev1.Node, now time.Time) *corev1.Node {
	node = node.DeepCopy()
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		unknown := corev1.NodeCondition{Type: kind, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now)}
		switch i, old := nodeutil.GetNodeCondition(&node.Status, kind); {
		case old == nil:
			unknown.Reason, unknown.Message = "NodeStatusNeverUpdated", "Kubelet never posted node status."
			unknown.LastHeartbeatTime = node.CreationTimestamp
			node.Status.Conditions = append(node.Status.Conditions, unknown)
		case old.Status != corev1.ConditionUnknown:
			unknown.Reason, unknown.Message = "NodeStatusUnknown", "Kubelet stopped posting node status."
			unknown.LastHeartbeatTime = old.LastHeartbeatTime
			node.Status.Conditions[i] = unknown
		}
	}
	return node
}
