// Package podgc removes the pods that no node agent will: those on nodes that are gone or
// out of service, those deleted before they were placed, and the oldest of too many finished ones.
package podgc

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/nodestatus"
	"github.com/coracle/coracle/internal/podstatus"
)

// Reason is why a pod is removed without waiting for its node.
type Reason string

// The reasons for removing a pod.
const (
	NodeGone     Reason = "NodeGone"
	OutOfService Reason = "OutOfService"
	NeverPlaced  Reason = "NeverPlaced"
	TooMany      Reason = "TooMany"
)

// MaxFinished is how many finished pods a cluster keeps.
const MaxFinished = 12500

// Decide returns why a pod must be removed, or "" if it stays. node is the pod's, and nil if there is none such.
func Decide(pod *corev1.Pod, node *corev1.Node) Reason {
	deleted := pod.DeletionTimestamp != nil
	switch {
	case deleted && podstatus.Finished(pod) && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0:
		// Only a finalizer keeps it.
	case pod.Spec.NodeName == "":
		if deleted {
			return NeverPlaced
		}
	case node == nil:
		return NodeGone
	case deleted && outOfService(node):
		return OutOfService
	}
	return ""
}

func outOfService(node *corev1.Node) bool {
	tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
	return tainted && !nodestatus.Ready(node)
}

// Excess returns the finished pods beyond a limit: evicted ones first, then the oldest.
func Excess(finished []*corev1.Pod, limit int) []*corev1.Pod {
	rank := func(pod *corev1.Pod) int {
		if pod.Status.Reason == "Evicted" {
			return 0
		}
		return 1
	}
	sorted := slices.SortedFunc(slices.Values(finished), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), owned.OlderFirst(a, b))
	})
	return sorted[:max(len(sorted)-limit, 0)]
}
