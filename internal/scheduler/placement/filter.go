package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// attempt is what is worked out once for a pod and then used for every node.
type attempt struct {
	snapshot *Snapshot
	pod      *Pod
	// thorough runs a node's remaining filters after one has failed.
	thorough bool

	// names, unless nil, are the only nodes that the pod's node affinity can match.
	names sets.Set[string]
	// nodeAffinity is nil if the pod requires nothing of a node's labels.
	nodeAffinity *nodeaffinity.RequiredNodeAffinity
	volumes      volumeNeeds
	spread       []spreadRule
	affinity     affinityRules
	// answers, unless nil, are those of the pod's class.
	answers []answer
}

func (a *attempt) prepareNodeAffinity() {
	spec := &a.pod.Object.Spec
	var required *corev1.NodeSelector
	if affinity := a.pod.nodeAffinity(); affinity != nil {
		required = affinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if required != nil || len(spec.NodeSelector) > 0 {
		a.nodeAffinity = new(nodeaffinity.GetRequiredNodeAffinity(a.pod.Object))
	}
	a.names = namedNodes(required)
}

// prepare returns a rejection if one rules out every node.
func (a *attempt) prepare() *Rejection {
	if a.prepareNodeAffinity(); a.names != nil && len(a.names) == 0 {
		return &Rejection{Code: ConflictingNames}
	}
	if rejection := a.prepareVolumes(); rejection != nil {
		return rejection
	}
	a.prepareSpread()
	a.prepareAffinity()
	return nil
}

// namedNodes returns nil unless every term names its nodes, as a DaemonSet's pods do.
func namedNodes(required *corev1.NodeSelector) (all sets.Set[string]) {
	if required == nil {
		return nil
	}
	for _, term := range required.NodeSelectorTerms {
		var names sets.Set[string]
		for _, field := range term.MatchFields {
			if field.Key != metav1.ObjectNameField || field.Operator != corev1.NodeSelectorOpIn {
				continue
			}
			if named := sets.New(field.Values...); names == nil {
				names = named
			} else {
				names = names.Intersection(named)
			}
		}
		if names == nil {
			return nil
		}
		all = names.Union(all)
	}
	return all
}

// filter appends the reasons why the pod cannot go to n, if n's pods take u.
// The pod must fit both with and without those nominated to n that it cannot displace.
func (a *attempt) filter(out []Rejection, n *node, u *usage) []Rejection {
	if len(n.nominated) == 0 {
		return a.runFilters(out, n, u)
	}
	from, crowded := len(out), u.clone()
	a.supposeNominated(n, crowded, +1)
	out = a.runFilters(out, n, crowded)
	a.supposeNominated(n, crowded, -1)
	if len(out) > from {
		return out
	}
	return a.runFilters(out, n, u)
}

func (a *attempt) supposeNominated(n *node, u *usage, delta int) {
	for _, held := range n.nominated {
		if held.priority >= a.pod.priority && keyOf(held.Object) != keyOf(a.pod.Object) {
			a.suppose(held.Pod, n, u, delta)
		}
	}
}

// suppose changes the attempt and u as if other were added to n, or with a delta of -1 removed.
func (a *attempt) suppose(other *Pod, n *node, u *usage, delta int) {
	u.add(other, delta)
	a.supposeVolumes(other, delta)
	a.supposeSpread(other, n, delta)
	a.supposeAffinity(other, n, delta)
}

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func (a *attempt) runFilters(out []Rejection, n *node, u *usage) []Rejection {
	from := len(out)
	goOn := func() bool { return a.thorough || len(out) == from }
	unnamed := a.names != nil && !a.names.Has(n.object.Name)
	if unnamed {
		out = append(out, Rejection{Code: NotNamed})
	}
	if n.cordoned && goOn() && !a.tolerates(&cordonTaint) {
		out = append(out, Rejection{Code: Cordoned})
	}
	for i := 0; i < len(n.taints) && goOn(); i++ {
		if taint := &n.taints[i]; a.barredBy(taint) && (!n.cordoned || !taint.MatchTaint(&cordonTaint)) {
			out = append(out, Rejection{Code: Tainted, Taint: taint})
		}
	}
	if !unnamed && goOn() && !a.wantsNode(n) {
		out = append(out, Rejection{Code: NodeSelector})
	}
	if goOn() {
		out = fitPorts(out, a.pod, u)
	}
	if goOn() {
		out = fitResources(out, a.pod, n, u)
	}
	if len(a.pod.claims) > 0 && goOn() {
		out = a.filterVolumes(out, n)
	}
	if goOn() {
		out = a.filterSpread(out, n)
	}
	if goOn() {
		out = a.affinity.filter(out, n)
	}
	return out
}

func (a *attempt) wantsNode(n *node) bool {
	if a.nodeAffinity == nil || a.answers != nil && a.answers[n.index].fits {
		return true
	}
	// An error is a term that cannot be parsed, which matches no node.
	matches, _ := a.nodeAffinity.Match(n.object)
	return matches
}

func (a *attempt) tolerates(taint *corev1.Taint) bool {
	tolerations := a.pod.Object.Spec.Tolerations
	for i := range tolerations {
		if Tolerates(&tolerations[i], taint) {
			return true
		}
	}
	return false
}

// Tolerates says whether a toleration matches a taint. The operators Gt and Lt
// work, for clusters whose API server accepts them.
func Tolerates(toleration *corev1.Toleration, taint *corev1.Taint) bool {
	return toleration.ToleratesTaint(klog.Logger{}, taint, true)
}

func (a *attempt) barredBy(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !a.tolerates(taint)
}

func (a *attempt) toleratesNode(n *node) bool {
	return !slices.ContainsFunc(n.taints, func(taint corev1.Taint) bool { return a.barredBy(&taint) })
}
