package deployment

import (
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"
)

// The reasons of the Progressing condition.
const (
	reasonNewSetCreated = "NewReplicaSetCreated"
	reasonFoundNewSet   = "FoundNewReplicaSet"
	reasonCreateError   = "ReplicaSetCreateError"
	reasonSetUpdated    = "ReplicaSetUpdated"
	reasonSetAvailable  = "NewReplicaSetAvailable"
	reasonTimedOut      = deploymentutil.TimedOutReason
	reasonPaused        = "DeploymentPaused"
	reasonResumed       = "DeploymentResumed"
)

func (r *rollout) countReplicas() {
	status, sets := &r.Deployment.Status, r.all()
	status.ObservedGeneration = r.Deployment.Generation
	status.Replicas = sum(sets, func(set *appsv1.ReplicaSet) int32 { return set.Status.Replicas })
	status.ReadyReplicas = sum(sets, func(set *appsv1.ReplicaSet) int32 { return set.Status.ReadyReplicas })
	status.AvailableReplicas = sum(sets, func(set *appsv1.ReplicaSet) int32 { return set.Status.AvailableReplicas })
	status.UnavailableReplicas = max(sum(sets, size)-status.AvailableReplicas, 0)
	status.UpdatedReplicas = 0
	if r.current != nil {
		status.UpdatedReplicas = r.current.Status.Replicas
	}
	if status.AvailableReplicas >= r.replicas-r.maxUnavailable {
		r.setCondition(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		r.setCondition(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
}

func (r *rollout) complete() bool {
	status := r.Deployment.Status
	return status.UpdatedReplicas == r.replicas && status.Replicas == r.replicas && status.AvailableReplicas == r.replicas
}

func (r *rollout) reportPause() {
	var reason string
	if progress := r.progress(); progress != nil {
		reason = progress.Reason
	}
	switch paused := r.Deployment.Spec.Paused; {
	case paused && reason != reasonTimedOut:
		r.setProgress(corev1.ConditionUnknown, reasonPaused, "Deployment is paused")
	case !paused && reason == reasonPaused:
		r.setProgress(corev1.ConditionUnknown, reasonResumed, "Deployment is resumed")
	}
}

// reportProgress sets the conditions of a running rollout, and returns its deadline.
func (r *rollout) reportProgress(before appsv1.DeploymentStatus) (deadline time.Time) {
	r.reportReplicaFailure()
	if !r.hasDeadline() {
		r.removeCondition(appsv1.DeploymentProgressing)
		return time.Time{}
	}
	subject := fmt.Sprintf("Deployment %q", r.Deployment.Name)
	if r.current != nil {
		subject = fmt.Sprintf("ReplicaSet %q", r.current.Name)
	}
	status, progress := r.Deployment.Status, r.progress()
	switch {
	case progress != nil && progress.Reason == reasonSetAvailable && status.Replicas == status.UpdatedReplicas:
		// The rollout is over. Pods that fail or are added later do not start the clock again.
	case r.complete():
		r.setProgress(corev1.ConditionTrue, reasonSetAvailable, subject+" has successfully progressed.")
	case advanced(before, status):
		r.setProgress(corev1.ConditionTrue, reasonSetUpdated, subject+" is progressing.")
	case !r.deadline().IsZero() && !r.Now.Before(r.deadline()):
		r.setProgress(corev1.ConditionFalse, reasonTimedOut, subject+" has timed out progressing.")
	}
	return r.deadline()
}

func advanced(before, after appsv1.DeploymentStatus) bool {
	return after.UpdatedReplicas > before.UpdatedReplicas ||
		after.Replicas-after.UpdatedReplicas < before.Replicas-before.UpdatedReplicas ||
		after.ReadyReplicas > before.ReadyReplicas ||
		after.AvailableReplicas > before.AvailableReplicas
}

func (r *rollout) hasDeadline() bool {
	seconds := r.Deployment.Spec.ProgressDeadlineSeconds
	return seconds != nil && *seconds != math.MaxInt32
}

func (r *rollout) deadline() time.Time {
	progress := r.progress()
	if progress == nil || progress.Reason == reasonSetAvailable || progress.Reason == reasonTimedOut {
		return time.Time{}
	}
	// The stored time has lost its fraction of a second.
	return progress.LastUpdateTime.Add(time.Duration(*r.Deployment.Spec.ProgressDeadlineSeconds)*time.Second + time.Second)
}

// reportReplicaFailure repeats the failure of the newest set that has one.
func (r *rollout) reportReplicaFailure() {
	for _, set := range slices.Backward(r.all()) {
		for _, c := range set.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure {
				r.setCondition(appsv1.DeploymentReplicaFailure, c.Status, c.Reason, c.Message)
				return
			}
		}
	}
	r.removeCondition(appsv1.DeploymentReplicaFailure)
}

func (r *rollout) progress() *appsv1.DeploymentCondition {
	return deploymentutil.GetDeploymentCondition(r.Deployment.Status, appsv1.DeploymentProgressing)
}

func (r *rollout) setProgress(status corev1.ConditionStatus, reason, message string) {
	if r.hasDeadline() {
		r.setCondition(appsv1.DeploymentProgressing, status, reason, message)
	}
}

// setCondition leaves a condition with the same status and reason alone, except that each sign of progress is dated.
func (r *rollout) setCondition(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	now := metav1.NewTime(r.Now).Rfc3339Copy()
	next := appsv1.DeploymentCondition{Type: kind, Status: status, Reason: reason, Message: message, LastUpdateTime: now, LastTransitionTime: now}
	if was := deploymentutil.GetDeploymentCondition(r.Deployment.Status, kind); was != nil && was.Status == status {
		if was.Reason == reason && reason != reasonSetUpdated && reason != reasonNewSetCreated {
			return
		}
		next.LastTransitionTime = was.LastTransitionTime
	}
	r.removeCondition(kind)
	r.Deployment.Status.Conditions = append(r.Deployment.Status.Conditions, next)
}

func (r *rollout) removeCondition(kind appsv1.DeploymentConditionType) {
	status := &r.Deployment.Status
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == kind })
}

// withCreateError returns the Deployment with a status that says why its new set could not be made.
func withCreateError(s State, message string) *appsv1.Deployment {
	r := newRollout(s)
	r.setProgress(corev1.ConditionFalse, reasonCreateError, message)
	return r.Deployment
}
