package rehearse

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/coracle/coracle/internal/controller/nodelifecycle"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/scheduler/placement"
)

// role is one of today's pods and the replacements that follow it.
type role struct {
	original *corev1.Pod
	// pod is the present one, or nil between a deletion and the replacement.
	pod *corev1.Pod
	// leaving is the previous one, until it has stopped.
	leaving *corev1.Pod
	// healthy is whether a replacement would become Ready. That of an unready pod would not.
	healthy bool
	// outcome is the latest report of the pod, or nil if nothing has disturbed it.
	outcome *Outcome
}

// trial is one way in which events might unfold.
type trial struct {
	*cluster
	Result
	// chance decides what is a race in a real cluster. It is nil in the plain trial, where things happen by name.
	chance   *rand.Rand
	snapshot *placement.Snapshot
	nodes    map[string]*corev1.Node
	// down are the nodes that cannot stop a pod.
	down map[string]bool

	byNamespace map[string][]*role
	byNode      map[string][]*role
	// selected remembers the roles that each Service, budget and StatefulSet selects.
	selected map[metav1.Object][]*role
	// wanted are the roles that need a pod, or a node for it; stopping have a pod that is leaving; starting have one that is not yet Ready.
	wanted, stopping, starting []*role
	// failures are each Job's pods that the trial has ended.
	failures map[types.UID][]*corev1.Pod
	// ongoing are the outages that have not been seen to end.
	ongoing  map[*corev1.Service]*Outage
	made     int
	decision placement.Decision
}

func (c *cluster) newTrial(number int) *trial {
	t := &trial{
		cluster: c, snapshot: c.snapshot.Clone(), nodes: maps.Clone(c.nodes), down: map[string]bool{},
		Result:      Result{Pods: []*Outcome{}, Outages: []*Outage{}},
		byNamespace: map[string][]*role{}, byNode: map[string][]*role{}, selected: map[metav1.Object][]*role{},
		failures: map[types.UID][]*corev1.Pod{}, ongoing: map[*corev1.Service]*Outage{},
	}
	if number > 0 {
		t.chance = rand.New(rand.NewPCG(uint64(number), 0))
	}
	for name, node := range c.nodes {
		_, ready := nodeutil.GetNodeCondition(&node.Status, corev1.NodeReady)
		t.down[name] = ready != nil && ready.Status == corev1.ConditionUnknown
	}
	for _, pod := range c.pods {
		t.add(pod)
	}
	return t
}

func (t *trial) add(pod *corev1.Pod) {
	r := &role{original: pod, pod: pod, healthy: podstatus.Ready(pod) || pod.Spec.NodeName == ""}
	t.byNamespace[pod.Namespace] = append(t.byNamespace[pod.Namespace], r)
	switch node := pod.Spec.NodeName; {
	case placement.Waits(pod):
		t.wanted = append(t.wanted, r)
	case node != "":
		t.byNode[node] = append(t.byNode[node], r)
		if pod.DeletionTimestamp != nil && !t.down[node] {
			t.snapshot.Remove(pod)
		}
	}
}

// maybe is false in the plain trial.
func (t *trial) maybe() bool { return t.chance != nil && t.chance.IntN(2) == 0 }

func (t *trial) shuffle(roles []*role) {
	if t.chance != nil {
		t.chance.Shuffle(len(roles), func(i, j int) { roles[i], roles[j] = roles[j], roles[i] })
	}
}

// on returns the roles whose present pod is on a node.
func (t *trial) on(node string) (roles []*role) {
	for _, r := range t.byNode[node] {
		if r.isOn(node) && !slices.Contains(roles, r) {
			roles = append(roles, r)
		}
	}
	return roles
}

// members are the roles that an object's selector picks. Replacements keep their labels, so these never change.
func (t *trial) members(obj metav1.Object, selector func() labels.Selector) []*role {
	roles, known := t.selected[obj]
	if !known {
		picks := selector()
		for _, r := range t.byNamespace[obj.GetNamespace()] {
			if picks.Matches(labels.Set(r.original.Labels)) {
				roles = append(roles, r)
			}
		}
		t.selected[obj] = roles
	}
	return roles
}

// report starts a new outcome for a role's present pod.
func (t *trial) report(r *role, fate Fate, format string, args ...any) *Outcome {
	r.outcome = &Outcome{Namespace: r.original.Namespace, Name: r.original.Name, From: r.pod.Spec.NodeName}
	r.outcome.is(fate, format, args...)
	t.Pods = append(t.Pods, r.outcome)
	return r.outcome
}

func (o *Outcome) is(fate Fate, format string, args ...any) {
	o.Fate, o.Reason = fate, fmt.Sprintf(format, args...)
}

func (t *trial) step(format string, args ...any) {
	t.Steps = append(t.Steps, Step{Text: fmt.Sprintf(format, args...)})
}

func (t *trial) doubt(format string, args ...any) {
	if doubt := fmt.Sprintf(format, args...); !slices.Contains(t.Doubts, doubt) {
		t.Doubts = append(t.Doubts, doubt)
	}
}

// editNode changes a node, and gives it the taints that follow.
func (t *trial) editNode(name string, evict bool, edit func(*corev1.Node)) {
	node := t.nodes[name].DeepCopy()
	edit(node)
	node.Spec.Taints = nodelifecycle.Taints(node, evict, t.Now)
	t.nodes[name] = node
	t.snapshot.Set(node)
}

func (t *trial) cordon(name string, cordoned bool) {
	t.editNode(name, t.down[name], func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
}

func (r *role) isOn(node string) bool { return r.pod != nil && r.pod.Spec.NodeName == node }

func (r *role) ready() bool {
	return r.pod != nil && r.pod.DeletionTimestamp == nil && podstatus.Ready(r.pod)
}

// withReady returns a copy of a pod that runs, and is Ready or not.
func withReady(pod *corev1.Pod, ready bool) *corev1.Pod {
	changed := *pod
	changed.Status.Phase, changed.Status.Conditions = corev1.PodRunning, nil
	if ready {
		changed.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return &changed
}

// disable stops a role's pod from serving, by way of change, and notes the Services that it was the last for.
func (t *trial) disable(r *role, change func()) {
	node, served := r.pod.Spec.NodeName, r.ready()
	change()
	if !served {
		return
	}
	for _, service := range t.services[r.original.Namespace] {
		if t.ongoing[service] == nil && serviceSelector(service).Matches(labels.Set(r.original.Labels)) && !t.serves(service) {
			t.ongoing[service] = &Outage{Namespace: service.Namespace, Service: service.Name, Node: node}
			t.Outages = append(t.Outages, t.ongoing[service])
		}
	}
}

func serviceSelector(service *corev1.Service) labels.Selector {
	if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return labels.Nothing()
	}
	return labels.ValidatedSetSelector(service.Spec.Selector)
}

func (t *trial) serves(service *corev1.Service) bool {
	return slices.ContainsFunc(t.members(service, func() labels.Selector { return serviceSelector(service) }), (*role).ready)
}

func (t *trial) noteRecoveries() {
	for service, outage := range t.ongoing {
		if outage.Recovers = t.serves(service); outage.Recovers {
			delete(t.ongoing, service)
		}
	}
}
