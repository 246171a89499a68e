// Package deployment rolls a Deployment's pods from old ReplicaSets to the one with its current template.
package deployment

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coracle/coracle/internal/controller/owned"
)

// State is what a decision about one Deployment rests on. Its objects carry the API server's defaults.
type State struct {
	Deployment *appsv1.Deployment
	// Sets are the ReplicaSets that it controls.
	Sets []*appsv1.ReplicaSet
	// PodsOf returns a set's pods. Only the Recreate strategy asks.
	PodsOf func(*appsv1.ReplicaSet) []*corev1.Pod
	Now    time.Time
}

// Stage says what a Deployment is doing, or waiting for.
type Stage string

// The stages of a Deployment.
const (
	Deleting Stage = "Deleting"
	Paused   Stage = "Paused"
	// Resizing follows a change of spec.replicas, which is spread over the active sets.
	Resizing     Stage = "Resizing"
	ScalingUpNew Stage = "ScalingUpNew"
	// ScalingDownOld is a rollout removing old pods.
	ScalingDownOld Stage = "ScalingDownOld"
	// AwaitingOldPods is a rollout that cannot go on until old pods have stopped.
	AwaitingOldPods Stage = "AwaitingOldPods"
	// AwaitingAvailability is a rollout that cannot go on until more pods are available.
	AwaitingAvailability Stage = "AwaitingAvailability"
	Complete             Stage = "Complete"
)

// Plan is what to do about a Deployment.
type Plan struct {
	Stage Stage
	// Create is the ReplicaSet for a new template.
	Create *appsv1.ReplicaSet
	Update []Change
	// Prune are the sets beyond the revision history limit.
	Prune []*appsv1.ReplicaSet
	// Deployment has the status and revision to report once the rest is done.
	Deployment *appsv1.Deployment
	// WakeAt is the progress deadline, while one is running.
	WakeAt time.Time
}

// Change is a ReplicaSet as it should be written.
type Change struct {
	Set *appsv1.ReplicaSet
	// From is its size before.
	From int32
}

// rollout is a working copy of a State. Its methods change the copy, and Decide reports the difference.
type rollout struct {
	State
	// current has the Deployment's template, and may be nil. old holds the others, oldest first.
	current *appsv1.ReplicaSet
	old     []*appsv1.ReplicaSet
	created bool

	replicas, maxSurge, maxUnavailable int32
}

// Decide takes a Deployment one step towards its spec.
func Decide(s State) Plan {
	r := newRollout(s)
	plan := Plan{Stage: r.step(), Deployment: r.Deployment}
	rolling := plan.Stage != Deleting && plan.Stage != Paused && plan.Stage != Resizing
	r.countReplicas()
	if rolling {
		plan.WakeAt = r.reportProgress(s.Deployment.Status)
		if r.complete() {
			plan.Stage = Complete
		}
	}
	if plan.Stage == Complete || plan.Stage == Paused {
		plan.Prune = r.beyondHistory()
	}
	if r.created {
		plan.Create = r.current
	}
	if plan.Stage != Deleting {
		plan.Update = r.changes()
	}
	return plan
}

func newRollout(s State) *rollout {
	d := *s.Deployment
	d.Annotations, d.Status = maps.Clone(d.Annotations), *d.Status.DeepCopy()
	r := &rollout{State: s, replicas: *d.Spec.Replicas}
	r.Deployment = &d
	r.maxSurge, r.maxUnavailable = Fenceposts(&d)
	for _, original := range slices.SortedFunc(slices.Values(s.Sets), owned.OlderFirst) {
		set := *original
		set.Annotations = maps.Clone(set.Annotations)
		if r.current == nil && SameTemplate(&d, &set) {
			r.current = &set
		} else {
			r.old = append(r.old, &set)
		}
	}
	return r
}

func (r *rollout) step() Stage {
	d := r.Deployment
	if d.DeletionTimestamp != nil {
		return Deleting
	}
	r.reportPause()
	if r.current != nil {
		r.refreshCurrent()
	}
	switch {
	case d.Spec.Paused:
		r.resize()
		return Paused
	case r.resized() && r.resize():
		return Resizing
	}
	return r.advance()
}

func (r *rollout) changes() []Change {
	var changes []Change
	for _, set := range r.all() {
		i := slices.IndexFunc(r.Sets, func(original *appsv1.ReplicaSet) bool { return original.Name == set.Name })
		if i < 0 || (r.created && set == r.current) {
			continue
		}
		was := r.Sets[i]
		if size(was) != size(set) || was.Spec.MinReadySeconds != set.Spec.MinReadySeconds || !maps.Equal(was.Annotations, set.Annotations) {
			changes = append(changes, Change{Set: set, From: size(was)})
		}
	}
	return changes
}

func (r *rollout) all() []*appsv1.ReplicaSet {
	if r.current == nil {
		return r.old
	}
	return append(slices.Clip(r.old), r.current)
}

// SameTemplate reports whether a set runs the Deployment's present template.
func SameTemplate(d *appsv1.Deployment, set *appsv1.ReplicaSet) bool {
	a, b := d.Spec.Template, set.Spec.Template
	for _, template := range []*corev1.PodTemplateSpec{&a, &b} {
		template.Labels = maps.Clone(template.Labels)
		delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	}
	return equality.Semantic.DeepEqual(&a, &b)
}

func size(set *appsv1.ReplicaSet) int32 { return *set.Spec.Replicas }

func sum(sets []*appsv1.ReplicaSet, count func(*appsv1.ReplicaSet) int32) (total int32) {
	for _, set := range sets {
		total += count(set)
	}
	return total
}

func active(sets []*appsv1.ReplicaSet) []*appsv1.ReplicaSet {
	return slices.DeleteFunc(slices.Clone(sets), func(set *appsv1.ReplicaSet) bool { return size(set) == 0 })
}
