package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/coracle/coracle/internal/podstatus"
)

// Pod is a pod with its needs worked out, so that it can be decided many times.
type Pod struct {
	Object *corev1.Pod

	priority int32
	requests amounts
	// weight is what the pod counts as when scoring: see weightOf.
	weight weight
	ports  []hostPort
	claims []claimUse
	terms  []term
	spread []constraint
}

// NewPod reads a pod. Its selectors must be valid, as the API server ensures;
// one that is not selects nothing.
func NewPod(pod *corev1.Pod) *Pod {
	return &Pod{
		Object:   pod,
		priority: schedulinghelper.PodPriority(pod),
		requests: requestsOf(pod),
		weight:   weightOf(pod),
		ports:    hostPortsOf(pod),
		claims:   claimsOf(pod),
		terms:    termsOf(pod),
		spread:   constraintsOf(pod),
	}
}

// Priority is the pod's priority.
func (p *Pod) Priority() int32 { return p.priority }

// resident is a pod on a node.
type resident struct {
	*Pod
	node string
	// volumes are reserved for the pod's unbound claims.
	volumes []VolumeChoice
}

// nomination is room that a node holds for a pod while its victims stop.
type nomination struct {
	*Pod
	node    string
	victims []types.UID
}

// Assign puts a pod where the decision says, with the volumes that it chose.
func (s *Snapshot) Assign(pod *Pod, d *Decision) Change {
	return s.replacePod(keyOf(pod.Object), &resident{Pod: pod, node: d.Node, volumes: d.Volumes}, nil)
}

// Nominate holds room for a pod on the node of a preemption. Until the victims
// are removed, the pod preempts no others.
func (s *Snapshot) Nominate(pod *Pod, p *Preemption) Change {
	held := &nomination{Pod: pod, node: p.Node}
	for _, victim := range p.Victims {
		held.victims = append(held.victims, victim.UID)
	}
	return s.replacePod(keyOf(pod.Object), nil, held)
}

// Nominated is the node that holds room for a pod, if any does.
func (s *Snapshot) Nominated(pod *corev1.Pod) string {
	if held := s.nominations[keyOf(pod)]; held != nil {
		return held.node
	}
	return ""
}

// NominatedTo returns the pods that a node holds room for.
func (s *Snapshot) NominatedTo(node string) (pods []*corev1.Pod) {
	if n := s.nodes[node]; n != nil {
		for _, held := range n.nominated {
			pods = append(pods, held.Object)
		}
	}
	return pods
}

func (s *Snapshot) setPod(pod *corev1.Pod) Change {
	switch {
	case podstatus.Finished(pod):
	case pod.Spec.NodeName != "":
		return s.replacePod(keyOf(pod), &resident{Pod: NewPod(pod), node: pod.Spec.NodeName}, nil)
	case pod.Status.NominatedNodeName != "" && pod.DeletionTimestamp == nil:
		return s.replacePod(keyOf(pod), nil, &nomination{Pod: NewPod(pod), node: pod.Status.NominatedNodeName})
	}
	return s.replacePod(keyOf(pod), nil, nil)
}

// replacePod puts at most one of placed and held in the stead of whatever had that name.
func (s *Snapshot) replacePod(name key, placed *resident, held *nomination) (change Change) {
	old := s.pods[name]
	if old != nil {
		s.countPod(old, -1)
		change.left, change.freed = old.Pod, old.node
	}
	if old := s.nominations[name]; old != nil {
		n := s.nodes[old.node]
		n.nominated = slices.DeleteFunc(n.nominated, func(other *nomination) bool { return other == old })
		s.release(old.node)
		change.left, change.freed = old.Pod, old.node
	}
	put(s.pods, name, placed, placed != nil)
	put(s.nominations, name, held, held != nil)
	if placed != nil {
		s.countPod(placed, +1)
		change.arrived = placed.Pod
	}
	if held != nil {
		n := s.node(held.node)
		n.nominated = append(n.nominated, held)
	}
	if old != nil && placed != nil && old.occupiesAs(placed) {
		return Change{}
	}
	return change.ofPods()
}

// occupiesAs says whether two versions of a pod are the same to every other pod.
func (r *resident) occupiesAs(other *resident) bool {
	a, b := r.Object, other.Object
	return a.UID == b.UID && r.node == other.node && r.requests.equal(other.requests) &&
		(a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) && maps.Equal(a.Labels, b.Labels)
}

// countPod enters a pod in every running count, or with a delta of -1 takes it out.
func (s *Snapshot) countPod(pod *resident, delta int) {
	n := s.node(pod.node)
	if delta > 0 {
		n.pods = slices.Insert(n.pods, len(n.pods)-len(n.below(pod.priority)), pod)
	} else {
		n.pods = slices.DeleteFunc(n.pods, func(other *resident) bool { return other == pod })
	}
	n.usage.add(pod.Pod, delta)
	s.touched(n)
	s.census.add(pod.Object, n, delta)
	s.terms.add(pod.Pod, n, delta)
	s.storage.add(pod, delta)
	s.release(pod.node)
}
