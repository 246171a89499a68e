package journal

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/podstatus"
)

// Reason is why a pod went.
type Reason string

// The reasons for a pod's end.
const (
	// Drained was evicted from a cordoned node, and EvictedByRequest from another.
	Drained          Reason = "Drained"
	EvictedByRequest Reason = "EvictedByRequest"
	DeletedByUser    Reason = "DeletedByUser"
	Tainted          Reason = "Tainted"
	Preempted        Reason = "Preempted"
	// Pressure is an eviction by the pod's own node.
	Pressure   Reason = "Pressure"
	ScaledDown Reason = "ScaledDown"
	RolledOver Reason = "RolledOver"
	// Dismissed is any other deletion by the pod's controller.
	Dismissed        Reason = "Dismissed"
	OwnerDeleted     Reason = "OwnerDeleted"
	NamespaceDeleted Reason = "NamespaceDeleted"
	// Stranded was on a node that is gone.
	Stranded Reason = "Stranded"
	// Finished had succeeded or failed before anyone removed it.
	Finished Reason = "Finished"
	// Removed is a deletion for which no reason is known.
	Removed Reason = "Removed"
)

// Decision is a reason, and a sentence or two of particulars.
type Decision struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail,omitempty"`
}

// clip bounds what is kept of a text that its writer can make very long.
func clip(text string) string {
	const most = 400
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), most)]), "")
}

// classify names the first thing that ended a pod. node may be nil.
func classify(pod *corev1.Pod, node *corev1.Node, asked intent) Decision {
	var target string
	if c := podstatus.Condition(&pod.Status, corev1.DisruptionTarget); c != nil && c.Status == corev1.ConditionTrue {
		target = c.Reason
	}
	message := clip(pod.Status.Message)
	switch {
	case pod.Status.Reason == "Evicted":
		return Decision{Pressure, message}
	case podstatus.Finished(pod) && pod.DeletionTimestamp == nil && target != "DeletionByPodGC":
		return Decision{Finished, strings.TrimSpace("Its phase was " + string(pod.Status.Phase) + ". " + message)}
	case asked.Eviction && node != nil && node.Spec.Unschedulable:
		return Decision{Reason: Drained}
	case asked.Eviction:
		return Decision{Reason: EvictedByRequest}
	case asked.User != "":
		return Decision{Reason: DeletedByUser}
	case asked.decision.Reason != "":
		return asked.decision
	case target == corev1.PodReasonPreemptionByScheduler:
		return Decision{Reason: Preempted}
	case target == "DeletionByTaintManager":
		return Decision{Tainted, describeTaints(pod, node)}
	case target == "DeletionByPodGC":
		return Decision{Reason: Stranded}
	}
	return Decision{Reason: Removed}
}

func describeTaints(pod *corev1.Pod, node *corev1.Node) string {
	if node == nil {
		return ""
	}
	var sentences []string
	for _, taint := range node.Spec.Taints {
		switch {
		case taint.Effect != corev1.TaintEffectNoExecute:
		case corehelpers.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, &taint, false):
			sentences = append(sentences, "The node had the taint "+taint.ToString()+", which the pod tolerated only for as long as its tolerationSeconds say.")
		default:
			sentences = append(sentences, "The node had the taint "+taint.ToString()+", which the pod did not tolerate.")
		}
	}
	return strings.Join(sentences, " ")
}
