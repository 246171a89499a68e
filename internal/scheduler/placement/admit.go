package placement

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Footprint is what a pod takes of its node.
type Footprint struct {
	requests amounts
	ports    []hostPort
}

// FootprintOf goes by the spec alone, whatever an old status says.
func FootprintOf(pod *corev1.Pod) Footprint {
	bare := &corev1.Pod{Spec: pod.Spec}
	return Footprint{requestsOf(bare), hostPortsOf(bare)}
}

// Admit is a node's own check of a pod that is bound to it, beside the others
// that it runs. Setting nodeName gets a pod past cordons, NoSchedule taints and
// rules about other pods, but not past these. The first rejection is the one to report.
func Admit(object *corev1.Node, others []Footprint, pod *corev1.Pod) []Rejection {
	n := &node{}
	n.describe(object)
	for _, other := range others {
		n.usage.add(&Pod{requests: other.requests, ports: other.ports}, +1)
	}
	a := attempt{pod: NewPod(pod)}
	a.prepareNodeAffinity()
	// A resource that the node does not list belongs to the cluster, and is not the node's to count.
	for name := range a.pod.requests.extended {
		if _, listed := n.allocatable.extended[name]; !listed && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			delete(a.pod.requests.extended, name)
		}
	}
	out := fitResources(nil, a.pod, n, &n.usage)
	if !a.wantsNode(n) {
		out = append(out, Rejection{Code: NodeSelector})
	}
	out = fitPorts(out, a.pod, &n.usage)
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect == corev1.TaintEffectNoExecute && !a.tolerates(taint) {
			out = append(out, Rejection{Code: Tainted, Taint: taint})
		}
	}
	return out
}
