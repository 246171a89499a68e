package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/scheduler/placement"
)

// suggestChanges names what would do for the nodes that are nearest to fitting.
func (p *podCase) suggestChanges(verdicts []placement.Verdict) {
	// Running work on the control plane is the last resort, so it speaks for no group that has a worker.
	groups := groupAlike(verdicts)
	for _, alike := range groups {
		slices.SortStableFunc(alike, func(a, b placement.Verdict) int { return cmp.Compare(effort(a), effort(b)) })
	}
	slices.SortStableFunc(groups, func(a, b []placement.Verdict) int { return cmp.Compare(effort(a[0]), effort(b[0])) })
	for _, alike := range groups[:min(len(groups), 3)] {
		node := alike[0].Node
		if rejections := alike[0].Rejections; !slices.ContainsFunc(rejections, func(r placement.Rejection) bool { return r.Code == placement.NotNamed }) {
			p.then("To fit on %s: %s.", node.Name, joined(rejections, func(r placement.Rejection) string { return p.remedy(node, r) }))
		}
	}
	p.then("The scheduler tries again as soon as something relevant changes.")
}

func effort(verdict placement.Verdict) int {
	if _, controlPlane := verdict.Node.Labels["node-role.kubernetes.io/control-plane"]; controlPlane {
		return len(verdict.Rejections) + 2
	}
	return len(verdict.Rejections)
}

func (p *podCase) remedy(node *corev1.Node, r placement.Rejection) string {
	switch r.Code {
	case placement.Cordoned:
		return "kubectl uncordon " + node.Name
	case placement.Tainted:
		return remedyTaint(node, r.Taint)
	case placement.NodeSelector:
		return p.remedySelector(node)
	case placement.Insufficient:
		if r.Need > r.Capacity {
			return fmt.Sprintf("request at most %s of %s", r.Quantity(max(r.Capacity-r.Used, 0)), r.Resource)
		}
		return fmt.Sprintf("request at most %s of %s, or free %s there", r.Quantity(max(r.Capacity-r.Used, 0)), r.Resource, r.Quantity(r.Used+r.Need-r.Capacity))
	case placement.TooManyPods:
		return fmt.Sprintf("remove %s there, or raise its maxPods", count(r.Used+1-r.Capacity, "pod"))
	case placement.HostPort:
		return "use another host port than " + r.Name
	case placement.NoTopologyLabel:
		return fmt.Sprintf("kubectl label node %s %s=VALUE", node.Name, r.TopologyKey)
	case placement.TopologySpread:
		return fmt.Sprintf("raise maxSkew by %d, or set whenUnsatisfiable to ScheduleAnyway", r.Used+r.Need-r.Capacity)
	case placement.PodAffinity:
		return fmt.Sprintf("run a pod matching %q there, or make the affinity a preference", r.Selector)
	case placement.PodAntiAffinity:
		return fmt.Sprintf("move the pods matching %q away, or make the anti-affinity a preference", r.Selector)
	case placement.ExistingAntiAffinity:
		return "move away the pods whose anti-affinity matches this one"
	default:
		return fmt.Sprintf("give claim %s a volume that the pod can use there", r.Name)
	}
}

func remedyTaint(node *corev1.Node, taint *corev1.Taint) string {
	switch {
	case taint.Key == corev1.TaintNodeUnschedulable:
		return "kubectl uncordon " + node.Name
	case strings.HasPrefix(taint.Key, "node.kubernetes.io/"):
		return fmt.Sprintf("mend the node (coracle why node/%s)", node.Name)
	}
	return fmt.Sprintf("add the toleration {key: %s, operator: Exists, effect: %s}, or kubectl taint node %s %s:%s-",
		taint.Key, taint.Effect, node.Name, taint.Key, taint.Effect)
}

func (p *podCase) remedySelector(node *corev1.Node) string {
	var missing []string
	for key, want := range p.pod.Spec.NodeSelector {
		if got, ok := node.Labels[key]; !ok || got != want {
			missing = append(missing, key+"="+want)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		return fmt.Sprintf("kubectl label node %s --overwrite %s", node.Name, strings.Join(missing, " "))
	}
	return "label it to match the pod's required node affinity, or relax that"
}
