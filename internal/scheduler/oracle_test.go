package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// world is a cluster with no indexes. Its methods state the required rules in
// the plainest way, and share no code with package placement.
type world struct {
	nodes      map[string]*corev1.Node
	pods       map[string]*corev1.Pod
	namespaces map[string]*corev1.Namespace
}

func sorted[T any](m map[string]T) (values []T) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

// running are the pods that take room on a node that exists.
func (w *world) running() []*corev1.Pod {
	return slices.DeleteFunc(sorted(w.pods), func(pod *corev1.Pod) bool {
		return w.nodes[pod.Spec.NodeName] == nil || pod.Status.Phase == corev1.PodSucceeded
	})
}

// broken names a required rule that putting pod on node beside others would break.
func (w *world) broken(pod *corev1.Pod, node *corev1.Node, others []*corev1.Pod) string {
	switch {
	case node.Spec.Unschedulable:
		return "cordon"
	case !tolerated(pod, node):
		return "taint"
	case !selected(pod, node):
		return "node selector"
	case !hasRoom(pod, node, others):
		return "room"
	case !w.spreads(pod, node, others):
		return "spread"
	case !w.attracted(pod, node, others):
		return "affinity"
	case slices.ContainsFunc(others, func(other *corev1.Pod) bool {
		return w.repels(pod, other, node, w.nodes[other.Spec.NodeName]) || w.repels(other, pod, node, w.nodes[other.Spec.NodeName])
	}):
		return "anti-affinity"
	}
	return ""
}

func tolerated(pod *corev1.Pod, node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key })
	})
}

func selected(pod *corev1.Pod, node *corev1.Node) bool {
	return labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels))
}

func hasRoom(pod *corev1.Pod, node *corev1.Node, others []*corev1.Pod) bool {
	main := pod.Spec.Containers[0]
	need := main.Resources.Requests.Cpu().MilliValue()
	pods, used := int64(1), need
	for _, other := range others {
		if other.Spec.NodeName != node.Name {
			continue
		}
		pods++
		used += other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		if len(main.Ports) > 0 && slices.Equal(main.Ports, other.Spec.Containers[0].Ports) {
			return false
		}
	}
	return pods <= node.Status.Allocatable.Pods().Value() && (need == 0 || used <= node.Status.Allocatable.Cpu().MilliValue())
}

func picks(from *metav1.LabelSelector, set map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(from)
	return err == nil && selector.Matches(labels.Set(set))
}

func (w *world) spreads(pod *corev1.Pod, node *corev1.Node, others []*corev1.Pod) bool {
	required := slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != corev1.DoNotSchedule
	})
	lacksKey := func(n *corev1.Node) bool {
		return slices.ContainsFunc(required, func(c corev1.TopologySpreadConstraint) bool { return n.Labels[c.TopologyKey] == "" })
	}
	if lacksKey(node) {
		return false
	}
	for _, c := range required {
		counts := map[string]int32{}
		for _, n := range w.nodes {
			if lacksKey(n) || c.NodeAffinityPolicy == nil && !selected(pod, n) || c.NodeTaintsPolicy != nil && !tolerated(pod, n) {
				continue
			}
			counts[n.Labels[c.TopologyKey]] += 0
			for _, other := range others {
				if other.Spec.NodeName == n.Name && other.Namespace == pod.Namespace && other.DeletionTimestamp == nil && picks(c.LabelSelector, other.Labels) {
					counts[n.Labels[c.TopologyKey]]++
				}
			}
		}
		skew := counts[node.Labels[c.TopologyKey]]
		if c.MinDomains == nil || len(counts) >= int(*c.MinDomains) {
			skew -= slices.Min(slices.Collect(maps.Values(counts)))
		}
		if picks(c.LabelSelector, pod.Labels) {
			skew++
		}
		if skew > c.MaxSkew {
			return false
		}
	}
	return true
}

func (w *world) termPicks(owner *corev1.Pod, term corev1.PodAffinityTerm, pod *corev1.Pod) bool {
	inNamespace := slices.Contains(term.Namespaces, pod.Namespace) || picks(term.NamespaceSelector, w.namespaces[pod.Namespace].Labels)
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		inNamespace = owner.Namespace == pod.Namespace
	}
	return inNamespace && picks(term.LabelSelector, pod.Labels)
}

func together(a, b *corev1.Node, key string) bool {
	return a.Labels[key] != "" && a.Labels[key] == b.Labels[key]
}

func (w *world) repels(owner, pod *corev1.Pod, a, b *corev1.Node) bool {
	return slices.ContainsFunc(owner.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		return together(a, b, term.TopologyKey) && w.termPicks(owner, term, pod)
	})
}

func (w *world) attracted(pod *corev1.Pod, node *corev1.Node, others []*corev1.Pod) bool {
	terms := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	isPartner := func(other *corev1.Pod) bool {
		return !slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return !w.termPicks(pod, term, other) })
	}
	met, anywhere := 0, false
	for _, term := range terms {
		if node.Labels[term.TopologyKey] == "" {
			return false
		}
		here := false
		for _, other := range others {
			if theirs := w.nodes[other.Spec.NodeName]; isPartner(other) && theirs.Labels[term.TopologyKey] != "" {
				anywhere, here = true, here || together(node, theirs, term.TopologyKey)
			}
		}
		if here {
			met++
		}
	}
	return met == len(terms) || !anywhere && isPartner(pod)
}
