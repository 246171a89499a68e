package job

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
)

// A pod is counted in three writes, so that a crash between any two neither loses nor repeats it:
// its UID goes into status.uncountedTerminatedPods, its finalizer is removed, and the UID becomes a
// count. A success of an indexed Job needs only two, as completedIndexes cannot hold it twice.

// tally is a Job's progress, with the pods that its status does not show yet.
type tally struct {
	active      []*corev1.Pod
	terminating int
	// uncounted are the pods that the status lists, and fresh the tracked ones that it does not.
	uncounted sets.Set[types.UID]
	fresh     []*corev1.Pod

	succeeded, failed    int
	completed, abandoned indexes
	// latest is, with a back-off limit for each index, the last tracked pod of each one that is still open.
	latest map[int]*corev1.Pod
	// fatal describes a failure that the policy says fails the Job.
	fatal string
}

func (p *planner) indexed() bool {
	return ptr.Deref(p.Job.Spec.CompletionMode, batchv1.NonIndexedCompletion) == batchv1.IndexedCompletion
}

// indexOf returns -1 for a pod that has no index, or one that the Job does not.
func (p *planner) indexOf(pod *corev1.Pod) int {
	index, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	if err != nil || index < 0 || index >= p.completions() {
		return -1
	}
	return index
}

// awaitsTermination reports whether a pod that is being deleted is replaced only once it has stopped.
func (p *planner) awaitsTermination() bool {
	return p.Job.Spec.PodFailurePolicy != nil || ptr.Deref(p.Job.Spec.PodReplacementPolicy, "") == batchv1.Failed
}

func (p *planner) hasFailed(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || (pod.DeletionTimestamp != nil && !hasSucceeded(pod) && !p.awaitsTermination())
}

func hasSucceeded(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }

func (p *planner) ignored(pod *corev1.Pod) bool {
	action, _ := judge(p.Job.Spec.PodFailurePolicy, pod)
	return action == batchv1.PodFailurePolicyActionIgnore
}

func (p *planner) survey() {
	status := &p.Status
	if status.UncountedTerminatedPods == nil {
		status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{}
	}
	listed := status.UncountedTerminatedPods
	p.uncounted = sets.New(listed.Succeeded...).Insert(listed.Failed...)
	p.succeeded, p.failed = int(status.Succeeded)+len(listed.Succeeded), int(status.Failed)+len(listed.Failed)
	p.completed = parseIndexes(status.CompletedIndexes, p.completions())
	p.abandoned = parseIndexes(ptr.Deref(status.FailedIndexes, ""), p.completions())
	var ready int32
	for _, pod := range p.Pods {
		if podstatus.Active(pod) {
			p.active = append(p.active, pod)
			if podstatus.Ready(pod) {
				ready++
			}
		} else if !podstatus.Finished(pod) {
			p.terminating++
		}
		if tracked(pod) && !p.uncounted.Has(pod.UID) {
			p.fresh = append(p.fresh, pod)
			p.tallyPod(pod)
		}
	}
	status.Active, status.Ready, status.Terminating = int32(len(p.active)), &ready, ptr.To(int32(p.terminating))
	if p.indexed() {
		p.succeeded = p.completed.size()
		status.Succeeded, status.CompletedIndexes = int32(p.succeeded), p.completed.String()
	}
	if p.Job.Spec.BackoffLimitPerIndex != nil {
		p.surveyIndexes()
		status.FailedIndexes = ptr.To(p.abandoned.String())
	}
}

func (p *planner) tallyPod(pod *corev1.Pod) {
	index := p.indexOf(pod)
	switch {
	case p.indexed() && index < 0:
	case hasSucceeded(pod) && p.indexed():
		if !p.abandoned.has(index) {
			p.completed.add(span{index, index})
		}
	case hasSucceeded(pod):
		p.succeeded++
	case p.hasFailed(pod):
		action, message := judge(p.Job.Spec.PodFailurePolicy, pod)
		if action != batchv1.PodFailurePolicyActionIgnore {
			p.failed++
		}
		if action == batchv1.PodFailurePolicyActionFailJob && p.fatal == "" {
			p.fatal = message
		}
	}
}

func (p *planner) surveyIndexes() {
	p.latest = map[int]*corev1.Pod{}
	for _, pod := range p.fresh {
		index := p.indexOf(pod)
		if index < 0 || p.completed.has(index) || p.abandoned.has(index) {
			continue
		}
		if p.hasFailed(pod) && p.exhaustsIndex(pod) {
			p.abandoned.add(span{index, index})
			delete(p.latest, index)
		} else if other := p.latest[index]; other == nil || earlierFailures(pod) > earlierFailures(other) {
			p.latest[index] = pod
		}
	}
}

func (p *planner) exhaustsIndex(pod *corev1.Pod) bool {
	action, _ := judge(p.Job.Spec.PodFailurePolicy, pod)
	return action == batchv1.PodFailurePolicyActionFailIndex ||
		(action != batchv1.PodFailurePolicyActionIgnore && count(pod, batchv1.JobIndexFailureCountAnnotation) >= int(*p.Job.Spec.BackoffLimitPerIndex))
}

// account moves each ended pod one step along. When the Job ends or is deleted, that goes for every pod.
func (p *planner) account(outcome *batchv1.JobCondition) {
	held := sets.New[types.UID]()
	for _, pod := range p.Pods {
		if tracked(pod) && p.uncounted.Has(pod.UID) {
			held.Insert(pod.UID)
			p.Release = append(p.Release, pod)
		}
	}
	listed := p.Status.UncountedTerminatedPods
	listed.Succeeded = settle(listed.Succeeded, held, &p.Status.Succeeded)
	listed.Failed = settle(listed.Failed, held, &p.Status.Failed)

	closing := outcome != nil || p.Job.DeletionTimestamp != nil
	failing := outcome != nil && outcome.Type == batchv1.JobFailureTarget
	var ended []*corev1.Pod
	for _, pod := range p.fresh {
		index := p.indexOf(pod)
		// The last failure of an index carries its count, and stays until the next pod has taken that over.
		// A deleted namespace has no next pod, and waits for this one before it deletes the Job.
		kept := p.latest[index] == pod && !p.NamespaceDeleted
		due := closing || hasSucceeded(pod) || (p.hasFailed(pod) && !kept)
		if !due || len(p.Release) >= owned.Burst {
			continue
		}
		p.Release, ended = append(p.Release, pod), append(ended, pod)
		switch {
		case p.indexed() && (index < 0 || hasSucceeded(pod)):
		case hasSucceeded(pod):
			listed.Succeeded = append(listed.Succeeded, pod.UID)
		case (failing || p.hasFailed(pod)) && !p.ignored(pod):
			listed.Failed = append(listed.Failed, pod.UID)
		}
	}
	p.extendStreak(ended)
}

// settle turns the UIDs of pods that have lost their finalizer into a count.
func settle(uids []types.UID, held sets.Set[types.UID], counter *int32) []types.UID {
	left := slices.DeleteFunc(slices.Clone(uids), func(uid types.UID) bool { return !held.Has(uid) })
	*counter += int32(len(uids) - len(left))
	return left
}
