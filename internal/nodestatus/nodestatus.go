// Package nodestatus reads what the API says of a node.
package nodestatus

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
)

// Ready says whether the node's Ready condition is true.
func Ready(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// UpSince says whether the node is Ready, and the control plane has taken its taints for absence
// off. A Ready condition may be left from the node's last life, so its lease must be newer than since.
func UpSince(node *corev1.Node, lease *coordinationv1.Lease, since time.Time) bool {
	absent := func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	}
	renewed := lease.Spec.RenewTime
	return renewed != nil && renewed.After(since) && Ready(node) && !slices.ContainsFunc(node.Spec.Taints, absent)
}
