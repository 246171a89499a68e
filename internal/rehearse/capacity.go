package rehearse

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/admit"
	"github.com/coracle/coracle/internal/api/kinds"
	"github.com/coracle/coracle/internal/manifest"
	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/scheduler/placement"
	"github.com/coracle/coracle/internal/view"
)

// fillLimit bounds the copies that are placed one by one.
const fillLimit = 150_000

// Headroom is how many more copies of a pod fit.
type Headroom struct {
	Copies    int64  `json:"copies"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Limit is what runs out first.
	Limit string `json:"limit"`
	// Nodes have room for their copies whatever the quotas allow.
	Nodes  []NodeRoom   `json:"nodes"`
	Quotas []QuotaLimit `json:"quotas,omitempty"`
	// Displaced are the pods of the nodes that were left out. Those that move take room first.
	Displaced []*Outcome `json:"displaced,omitempty"`
	Gaps      []string   `json:"gaps,omitempty"`
}

// NodeRoom is one node's share, and why it takes no more.
type NodeRoom struct {
	Node       string                `json:"node"`
	Copies     int64                 `json:"copies"`
	Rejections []placement.Rejection `json:"rejections"`
}

// Capacity counts the copies of a workload's pod that fit in a namespace, with
// no preemption, after the pods of the nodes in without have moved elsewhere.
func Capacity(v *view.View, workload manifest.Workload, namespace string, without []string) (*Headroom, error) {
	c, err := read(v, without)
	if err != nil {
		return nil, err
	}
	if _, err := view.Get[*corev1.Namespace](v, "", namespace); apierrors.IsNotFound(err) {
		v.Gap("Namespace %s does not exist, so it has no quotas or limit ranges yet", namespace)
	}
	scheme, err := kinds.NewScheme()
	if err != nil {
		return nil, err
	}
	h := &Headroom{Kind: workload.Kind, Namespace: namespace, Name: workload.Name, Nodes: []NodeRoom{}}
	pod := workload.Pod.DeepCopy()
	pod.Namespace = namespace
	scheme.Default(pod)
	notePodAdmission(v)
	if err := admissionRules(v, namespace).Preview(v.Context, pod); err != nil {
		h.Limit = "admission refuses it: " + err.Error()
	} else {
		t := c.newTrial(0)
		t.removeNodes(without)
		h.Displaced, h.Quotas = t.Pods, quotaLimits(c.quotas[namespace], pod)
		h.count(t.snapshot.Fill(t.forCounting(pod, workload.HasClaimTemplates), fillLimit))
	}
	h.Gaps = v.Gaps()
	return h, nil
}

func admissionRules(v *view.View, namespace string) (rules admit.Rules) {
	rules.LimitRanges, _ = view.List[*corev1.LimitRange](v, namespace)
	rules.PriorityClasses, _ = view.List[*schedulingv1.PriorityClass](v, "")
	rules.RuntimeClasses, _ = view.List[*nodev1.RuntimeClass](v, "")
	return rules
}

func (t *trial) removeNodes(names []string) {
	for _, name := range names {
		t.snapshot.Remove(t.nodes[name])
		t.down[name] = false
		for _, r := range t.on(name) {
			if _, isDaemon := t.controllerOf(r.pod).(*appsv1.DaemonSet); !isDaemon {
				t.remove(r)
			}
		}
	}
	t.settle()
}

// forCounting notes what about a pod is not modelled, and puts the rest in the scheduler's terms.
func (t *trial) forCounting(pod *corev1.Pod, hasClaimTemplates bool) *corev1.Pod {
	pod = pod.DeepCopy()
	spec, volumes := &pod.Spec, len(pod.Spec.Volumes)
	if uncertain := t.whyUncertain(pod); uncertain != "" {
		t.Gap("Copies are counted as the default scheduler would place them, but %s", uncertain)
	}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
	if hasClaimTemplates || len(spec.Volumes) < volumes {
		t.Gap("Each copy's own claims are taken to be available, and within quota")
	}
	if spec.NodeName != "" {
		// It skips the scheduler, and meets only the node's own checks.
		named := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeName}}
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{named}}},
		}}}
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		spec.TopologySpreadConstraints = nil
	}
	return pod
}

func (h *Headroom) count(rooms []placement.Room) {
	for _, room := range rooms {
		h.Copies += room.Copies
		h.Nodes = append(h.Nodes, NodeRoom{Node: room.Node.Name, Copies: room.Copies, Rejections: room.Rejections})
	}
	h.Limit = h.scarcest()
	for _, limit := range h.Quotas {
		if limit.Copies < h.Copies || limit.Refusal != "" {
			h.Copies, h.Limit = limit.Copies, limit.String()
		}
	}
}

// scarcest is the commonest first rejection among the nodes that take copies, or among all if none does.
func (h *Headroom) scarcest() string {
	nodes := map[string]int{}
	for _, room := range h.Nodes {
		if len(room.Rejections) == 0 {
			return fmt.Sprintf("counting stops at %d", fillLimit)
		}
		if room.Copies > 0 || h.Copies == 0 {
			nodes[room.Rejections[0].Summary()]++
		}
	}
	var parts []string
	for _, reason := range slices.SortedFunc(maps.Keys(nodes), func(a, b string) int { return cmp.Or(nodes[b]-nodes[a], cmp.Compare(a, b)) }) {
		parts = append(parts, fmt.Sprintf("%s (%s)", reason, plaintext.Count(nodes[reason], "node")))
	}
	return cmp.Or(strings.Join(parts, ", "), "there are no nodes")
}

func (l QuotaLimit) String() string {
	if l.Refusal != "" {
		return fmt.Sprintf("quota %s refuses it: %s", l.Quota, l.Refusal)
	}
	return fmt.Sprintf("quota %s has %s of %s %s in use, which leaves room for %d", l.Quota, &l.used, &l.hard, l.Resource, l.Copies)
}

// Print writes the report for a terminal, with cells parted by tabs. It starts with the number.
func (h *Headroom) Print(w io.Writer) {
	fit := "copies of %s %s fit"
	if h.Copies == 1 {
		fit = "copy of %s %s fits"
	}
	fmt.Fprintln(w, plaintext.Line(fmt.Sprintf("%d more "+fit+" in namespace %s.", h.Copies, h.Kind, h.Name, h.Namespace)))
	fmt.Fprintln(w, plaintext.Line("What runs out first: "+h.Limit))
	if len(h.Nodes) > 0 {
		fmt.Fprintln(w, "\nNODE\tROOM\tTHEN IT")
	}
	for _, room := range h.Nodes {
		var reasons []string
		for _, rejection := range room.Rejections {
			reasons = append(reasons, rejection.String())
		}
		fmt.Fprintf(w, "%s\t%d\t%s\n", plaintext.Line(room.Node), room.Copies, plaintext.Line(strings.Join(reasons, "; ")))
	}
	var displaced []string
	for _, o := range h.Displaced {
		displaced = append(displaced, fmt.Sprintf("%s/%s %s", o.Namespace, o.Name, o))
	}
	section(w, "Quotas", h.Quotas)
	section(w, "Before counting", displaced)
	section(w, "Not seen", h.Gaps)
}
