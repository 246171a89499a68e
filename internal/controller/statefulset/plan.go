// Package statefulset runs a StatefulSet's pods in order, each under its own name and with its own claims.
package statefulset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
)

// State is what a decision about one StatefulSet rests on.
type State struct {
	Set *appsv1.StatefulSet
	// Update is its latest revision. Current is the one that the pods below the partition keep.
	Current, Update Revision
	Pods            []*corev1.Pod
	Now             time.Time
}

// Reason is why a member is deleted.
type Reason string

// The reasons for deleting a member.
const (
	// Finished has failed or succeeded, and is made again.
	Finished   Reason = "Finished"
	ScaledDown Reason = "ScaledDown"
	Outdated   Reason = "Outdated"
)

// Removal is a pod to delete.
type Removal struct {
	Pod *corev1.Pod
	Why Reason
}

// Plan is what to do about a StatefulSet.
type Plan struct {
	Create []*corev1.Pod
	Delete []Removal
	// WaitingFor is the pod that must stop or become available before anything more is done.
	WaitingFor *corev1.Pod
	Status     appsv1.StatefulSetStatus
	WakeAt     time.Time
}

type planner struct {
	State
	Plan
	first, end int
	ordered    bool
	members    map[int]*corev1.Pod
	// condemned are outside the range of ordinals, highest first.
	condemned []*corev1.Pod
}

// Decide fills the set's ordinals, then removes the pods beyond them, then replaces outdated ones.
func Decide(s State) Plan {
	p := &planner{State: s, members: map[int]*corev1.Pod{}, ordered: s.Set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement}
	p.first, p.end = ordinals(s.Set)
	for _, pod := range s.Pods {
		if ordinal := ordinalOf(s.Set, pod); ordinal >= p.first && ordinal < p.end {
			p.members[ordinal] = pod
		} else if ordinal >= 0 {
			p.condemned = append(p.condemned, pod)
		}
	}
	slices.SortFunc(p.condemned, func(a, b *corev1.Pod) int { return cmp.Compare(ordinalOf(s.Set, b), ordinalOf(s.Set, a)) })
	p.count()
	if s.Set.DeletionTimestamp == nil && p.fill() && p.trim() && len(p.Create)+len(p.Delete) == 0 {
		p.roll()
	}
	return p.Plan
}

// fill reports whether the next step may follow.
func (p *planner) fill() bool {
	for ordinal := p.first; ordinal < p.end && len(p.Create) < owned.Burst; ordinal++ {
		switch pod := p.members[ordinal]; {
		case pod == nil:
			p.Create = append(p.Create, NewPod(p.Set, p.revisionFor(ordinal), ordinal))
		case podstatus.Finished(pod) && pod.DeletionTimestamp == nil:
			p.Delete = append(p.Delete, Removal{pod, Finished})
		case p.ordered && !p.healthy(pod):
			p.WaitingFor = pod
		default:
			continue
		}
		if p.ordered {
			return false
		}
	}
	return true
}

// trim reports whether the next step may follow.
func (p *planner) trim() bool {
	if p.ordered && len(p.condemned) > 0 {
		last := p.condemned[0]
		// An unhealthy pod may go only if it is the lowest such one, or a broken set could never shrink.
		lower := slices.IndexFunc(p.condemned[1:], func(pod *corev1.Pod) bool { return !p.healthy(pod) })
		if last.DeletionTimestamp != nil || (!p.healthy(last) && lower >= 0) {
			p.WaitingFor = last
		} else {
			p.Delete = append(p.Delete, Removal{last, ScaledDown})
		}
		return false
	}
	for _, pod := range p.condemned {
		if pod.DeletionTimestamp == nil && len(p.Delete) < owned.Burst {
			p.Delete = append(p.Delete, Removal{pod, ScaledDown})
		}
	}
	return true
}

// roll replaces outdated pods one at a time, from the highest ordinal down to the partition. Every member exists.
func (p *planner) roll() {
	if p.Set.Spec.UpdateStrategy.Type != appsv1.RollingUpdateStatefulSetStrategyType {
		return
	}
	for ordinal := p.end - 1; ordinal >= p.partition(); ordinal-- {
		pod := p.members[ordinal]
		if revisionOf(pod) != p.Update.Name && pod.DeletionTimestamp == nil {
			p.Delete = append(p.Delete, Removal{pod, Outdated})
			return
		}
		if !p.healthy(pod) {
			p.WaitingFor = pod
			return
		}
	}
}

// partition is the lowest ordinal that an update reaches.
func (p *planner) partition() int {
	if limits := p.Set.Spec.UpdateStrategy.RollingUpdate; limits != nil {
		return p.first + int(ptr.Deref(limits.Partition, 0))
	}
	return p.first
}

func (p *planner) revisionFor(ordinal int) Revision {
	if ordinal < p.partition() {
		return p.Current
	}
	return p.Update
}

func (p *planner) healthy(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && p.available(pod)
}

func (p *planner) available(pod *corev1.Pod) bool {
	available, at := podstatus.Available(pod, p.Set.Spec.MinReadySeconds, p.Now)
	p.WakeAt = timing.Sooner(p.WakeAt, at)
	return available && pod.Status.Phase == corev1.PodRunning
}

func (p *planner) count() {
	was := p.Set.Status
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: p.Set.Generation, Replicas: int32(len(p.Pods)),
		CurrentRevision: p.Current.Name, UpdateRevision: p.Update.Name,
		CollisionCount: was.CollisionCount, Conditions: was.Conditions,
	}
	for _, pod := range p.Pods {
		if pod.Status.Phase == corev1.PodRunning && podstatus.Ready(pod) {
			status.ReadyReplicas++
		}
		if p.available(pod) {
			status.AvailableReplicas++
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == p.Current.Name {
			status.CurrentReplicas++
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == p.Update.Name {
			status.UpdatedReplicas++
		}
	}
	if want := *p.Set.Spec.Replicas; status.UpdatedReplicas == want && status.ReadyReplicas == want && status.Replicas == want {
		status.CurrentRevision, status.CurrentReplicas = status.UpdateRevision, status.UpdatedReplicas
	}
	p.Status = status
}
