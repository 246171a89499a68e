package explain

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"

	"github.com/coracle/coracle/internal/controller/deployment"
	"github.com/coracle/coracle/internal/view"
)

// RolloutFailed has run out of time, or was cancelled.
const RolloutFailed Cause = "RolloutFailed"

// rolloutCase is a Deployment that is being explained.
type rolloutCase struct {
	*Explanation
	v    *view.View
	d    *appsv1.Deployment
	plan deployment.Plan
	// current has the Deployment's template, and may be nil.
	current *appsv1.ReplicaSet
	old     []*appsv1.ReplicaSet
}

func podsReader[T view.Object](v *view.View) func(T) []*corev1.Pod {
	return func(owner T) []*corev1.Pod {
		pods, _ := childrenOf[*corev1.Pod](v, owner) // a failure is noted as a gap
		return pods
	}
}

func explainDeployment(v *view.View, d *appsv1.Deployment, e *Explanation) {
	sets, ok := childrenOf[*appsv1.ReplicaSet](v, d)
	if e.heldByFinalizers(v, d) {
		if len(sets) > 0 {
			e.Because = about(v, sets[0], explainReplicaSet)
		}
		return
	}
	if !ok {
		e.is(Unknown, "cannot be explained without its ReplicaSets")
		return
	}
	r := &rolloutCase{Explanation: e, v: v, d: d}
	r.plan = deployment.Decide(deployment.State{Deployment: d, Sets: sets, PodsOf: podsReader[*appsv1.ReplicaSet](v), Now: v.Now})
	r.survey(sets)
	progress := deploymentutil.GetDeploymentCondition(d.Status, appsv1.DeploymentProgressing)
	switch stage := r.plan.Stage; {
	case stage == deployment.Paused:
		r.paused()
	case stage == deployment.Complete:
		e.is(Healthy, "is rolled out, with %d of %s available", r.plan.Deployment.Status.AvailableReplicas, count(*d.Spec.Replicas, "pod"))
	case r.plan.Create != nil && progress != nil && progress.Reason == "ReplicaSetCreateError":
		e.is(PodsRefused, "cannot start its rollout: %s", progress.Message)
	case stage == deployment.AwaitingOldPods:
		r.awaitingOld()
	case stage == deployment.AwaitingAvailability && r.current != nil:
		r.awaitingAvailability()
	default:
		e.is(Reconciling, "is between steps, and its controller is about to take the next (%s)", stage)
	}
}

func (r *rolloutCase) survey(sets []*appsv1.ReplicaSet) {
	for _, set := range sets {
		age := "old"
		if r.current == nil && deployment.SameTemplate(r.d, set) {
			r.current, age = set, "current"
		} else {
			r.old = append(r.old, set)
		}
		if set == r.current || *set.Spec.Replicas+set.Status.Replicas > 0 {
			r.show("ReplicaSets", "%s, revision %s (%s), runs %s: %d wanted, %d made, %d available.", set.Name, set.Annotations[deploymentutil.RevisionAnnotation],
				age, images(&set.Spec.Template), *set.Spec.Replicas, set.Status.Replicas, set.Status.AvailableReplicas)
		}
	}
}

func images(template *corev1.PodTemplateSpec) string {
	var names []string
	for _, c := range template.Spec.Containers {
		names = append(names, c.Image)
	}
	return strings.Join(names, " and ")
}

func (r *rolloutCase) hasOldPods() bool {
	return slices.ContainsFunc(r.old, func(set *appsv1.ReplicaSet) bool { return *set.Spec.Replicas > 0 })
}

func (r *rolloutCase) paused() {
	r.then("To let it roll out: %s", r.kubectl("rollout resume deployment/%s", r.Name))
	switch status := r.plan.Deployment.Status; {
	case r.current == nil || r.hasOldPods():
		r.is(RolloutHeld, "is paused, so only %d of its %s have its present template", status.UpdatedReplicas, count(*r.d.Spec.Replicas, "pod"))
	case status.AvailableReplicas < *r.d.Spec.Replicas:
		r.is(PodsUnavailable, "is paused, and has %d of its %s available", status.AvailableReplicas, count(*r.d.Spec.Replicas, "pod"))
		r.Because = about(r.v, r.current, explainReplicaSet)
	default:
		r.is(Healthy, "is rolled out, and is paused, so a change to its template will wait")
	}
}

func (r *rolloutCase) awaitingOld() {
	r.is(RolloutWaiting, "is waiting for its old pods to stop before it makes new ones, as its %s strategy requires", r.d.Spec.Strategy.Type)
	var pods []*corev1.Pod
	for _, set := range r.old {
		pods = append(pods, podsReader[*appsv1.ReplicaSet](r.v)(set)...)
	}
	r.blameStopping(r.v, pods)
}

func (r *rolloutCase) awaitingAvailability() {
	replicas, status := *r.d.Spec.Replicas, r.plan.Deployment.Status
	r.Because = about(r.v, r.current, explainReplicaSet)
	if !r.hasOldPods() {
		r.is(PodsUnavailable, "has %d of its %s available", status.AvailableReplicas, count(replicas, "pod"))
	} else {
		surge, unavailable := deployment.Fenceposts(r.d)
		r.is(RolloutWaiting, "cannot go on with its rollout until more new pods are available: %d of %d are", r.current.Status.AvailableReplicas, *r.current.Spec.Replicas)
		r.show("Limits", "With %s, maxSurge allows %d in all, and maxUnavailable needs %d available. It has %d, with %d available.",
			count(replicas, "replica"), replicas+surge, replicas-unavailable, status.Replicas, status.AvailableReplicas)
		r.then("The old pods stay meanwhile. To go back to them: %s", r.kubectl("rollout undo deployment/%s", r.Name))
	}
	if progress := deploymentutil.GetDeploymentCondition(status, appsv1.DeploymentProgressing); progress != nil && progress.Reason == deploymentutil.TimedOutReason {
		r.is(RolloutFailed, "has made no progress for more than its deadline of %d seconds, with %d of %s available",
			*r.d.Spec.ProgressDeadlineSeconds, r.current.Status.AvailableReplicas, count(*r.current.Spec.Replicas, "new pod"))
		r.then("Nothing is undone by itself, and the rollout goes on if the pods become available.")
	} else if !r.plan.WakeAt.IsZero() {
		r.then("Without progress, it is marked as failed at %s.", when(r.plan.WakeAt, r.v.Now))
	}
}
