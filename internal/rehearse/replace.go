package rehearse

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/job"
	"github.com/coracle/coracle/internal/podstatus"
)

// remove deletes a role's pod, reports it, and has it replaced if its controller would.
func (t *trial) remove(r *role) *Outcome {
	pod, o := r.pod, t.report(r, Stranded, "")
	t.disable(r, func() { r.pod = nil })
	if podstatus.Finished(pod) || pod.DeletionTimestamp != nil {
		o.is(Removed, "has finished, or is already being deleted")
		return o
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil || volume.Ephemeral != nil {
			o.LostVolumes = append(o.LostVolumes, volume.Name)
		}
	}
	t.stop(r) // in a roll, its predecessor
	leaving := *pod
	leaving.DeletionTimestamp = &metav1.Time{Time: t.Now}
	r.leaving, t.stopping = &leaving, append(t.stopping, r)
	t.snapshot.Set(r.leaving)
	if loss := t.whyNotReplaced(pod); loss != "" {
		o.is(Lost, "%s", loss)
	} else {
		t.wanted = append(t.wanted, r)
	}
	return o
}

// stop ends a role's leaving pod, if its node can.
func (t *trial) stop(r *role) {
	if r.leaving != nil && !t.down[r.leaving.Spec.NodeName] {
		t.snapshot.Remove(r.leaving)
		r.leaving = nil
	}
}

func (t *trial) whyNotReplaced(pod *corev1.Pod) string {
	ref, owner := metav1.GetControllerOfNoCopy(pod), t.controllerOf(pod)
	switch {
	case ref == nil:
		return "has no controller"
	case owner == nil && modelled(ref) && t.whole:
		return fmt.Sprintf("its %s %s is gone", ref.Kind, ref.Name)
	}
	if owner, isJob := owner.(*batchv1.Job); isJob && !job.ManagedElsewhere(owner) && t.fails(owner, pod) {
		return fmt.Sprintf("counts as a failure, which ends Job %s", owner.Name)
	}
	return ""
}

// fails asks the Job controller what it makes of one more disrupted pod.
func (t *trial) fails(owner *batchv1.Job, pod *corev1.Pod) bool {
	failed := *pod
	failed.Status = corev1.PodStatus{Phase: corev1.PodFailed, Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}}
	t.failures[owner.UID] = append(t.failures[owner.UID], &failed)
	plan := job.Decide(job.State{Job: owner, Pods: t.failures[owner.UID], TimeScale: t.TimeScale, Now: t.Now})
	return slices.ContainsFunc(plan.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobFailureTarget || c.Type == batchv1.JobFailed)
	})
}

// whyNotYet says what keeps a role's controller from making the replacement now.
func (t *trial) whyNotYet(r *role) string {
	const untilGone = "is replaced only once it has stopped, which cannot be confirmed until its node returns, is deleted or is tainted out-of-service"
	switch owner := t.controllerOf(r.original).(type) {
	case *appsv1.StatefulSet:
		if r.leaving != nil {
			return untilGone
		}
		if earlier := t.unreadyBefore(r, owner); earlier != nil {
			return fmt.Sprintf("StatefulSet %s starts its pods in order, and %s is not Ready", owner.Name, earlier.original.Name)
		}
	case *batchv1.Job:
		if r.leaving != nil && ptr.Deref(owner.Spec.PodReplacementPolicy, "") == batchv1.Failed {
			return untilGone
		}
	case *appsv1.DaemonSet:
		return "belongs on its node, where there is no longer a place for it"
	}
	for _, limit := range quotaLimits(t.quotas[r.original.Namespace], r.original) {
		if limit.used.Cmp(limit.hard) > 0 {
			return fmt.Sprintf("quota %s is over its limit of %s %s, and admits no replacement", limit.Quota, &limit.hard, limit.Resource)
		}
	}
	return ""
}

func (t *trial) unreadyBefore(r *role, set *appsv1.StatefulSet) *role {
	if set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return nil
	}
	ordinal := func(r *role) int {
		n, _ := strconv.Atoi(strings.TrimPrefix(r.original.Name, set.Name+"-")) // a set's pods are named so
		return n
	}
	for _, other := range t.members(set, func() labels.Selector { return labels.SelectorFromSet(set.Spec.Selector.MatchLabels) }) {
		// One that was already being deleted is about to be replaced, if it can stop.
		returning := other.original.DeletionTimestamp != nil && !t.down[other.original.Spec.NodeName]
		if metav1.IsControlledBy(other.original, set) && ordinal(other) < ordinal(r) && !other.ready() && !returning {
			return other
		}
	}
	return nil
}

// replacement is a pod like the role's first, which has been through admission, with no node unless its template names one.
func (t *trial) replacement(r *role) *corev1.Pod {
	t.made++
	pod := *r.original
	pod.Status, pod.UID, pod.Spec.NodeName = corev1.PodStatus{Phase: corev1.PodPending}, types.UID(strconv.Itoa(t.made)), ""
	var template *corev1.PodTemplateSpec
	switch owner := t.controllerOf(&pod).(type) {
	case *appsv1.StatefulSet:
		template = &owner.Spec.Template
		if owner.Status.UpdateRevision != pod.Labels[appsv1.ControllerRevisionHashLabelKey] {
			t.doubt("StatefulSet %s/%s is being updated, so its replacements may differ from its pods", pod.Namespace, owner.Name)
		}
	case *appsv1.ReplicaSet:
		template = &owner.Spec.Template
	case *corev1.ReplicationController:
		template = owner.Spec.Template
	case *batchv1.Job:
		template = &owner.Spec.Template
	}
	if template != nil {
		pod.Spec.NodeName, pod.Spec.SchedulingGates = template.Spec.NodeName, template.Spec.SchedulingGates
	}
	if _, keepsName := t.controllerOf(&pod).(*appsv1.StatefulSet); !keepsName {
		pod.Name += "-" + string(pod.UID)
	}
	// Its ephemeral claims do not exist yet, and would be made wherever it goes.
	pod.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool { return v.Ephemeral != nil })
	return &pod
}

// whyUncertain names whatever that is not modelled has a say in a replacement.
func (t *trial) whyUncertain(pod *corev1.Pod) string {
	if owner, isJob := t.controllerOf(pod).(*batchv1.Job); isJob && job.ManagedElsewhere(owner) {
		return fmt.Sprintf("its Job is run by %s, which is not modelled", *owner.Spec.ManagedBy)
	}
	switch ref := metav1.GetControllerOfNoCopy(pod); {
	case ref != nil && !modelled(ref):
		return fmt.Sprintf("its controller, %s %s, is not modelled", ref.Kind, ref.Name)
	case pod.Spec.NodeName != "":
	case pod.Spec.SchedulerName != "" && pod.Spec.SchedulerName != corev1.DefaultSchedulerName:
		return fmt.Sprintf("its scheduler, %s, is not modelled", pod.Spec.SchedulerName)
	case len(pod.Spec.SchedulingGates) > 0:
		return "its replacement waits for scheduling gates"
	case len(pod.Spec.ResourceClaims) > 0 && !t.Coracle:
		return "its devices are not modelled"
	}
	return ""
}
