package job

import (
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
)

// A failed pod is replaced after a delay that doubles between these bounds.
const (
	firstRetry = 10 * time.Second
	lastRetry  = 10 * time.Minute
)

// Streak is a Job's run of failures since its last success.
type Streak struct {
	Failures int
	Last     time.Time
}

func (p *planner) extendStreak(ended []*corev1.Pod) {
	if p.Past != nil {
		p.Streak = *p.Past
	} else {
		ended = slices.Clone(p.Pods)
	}
	ended = slices.DeleteFunc(ended, func(pod *corev1.Pod) bool { return !hasSucceeded(pod) && !p.hasFailed(pod) })
	slices.SortStableFunc(ended, func(a, b *corev1.Pod) int { return finishTime(a).Compare(finishTime(b)) })
	for _, pod := range ended {
		if hasSucceeded(pod) {
			p.Streak = Streak{}
		} else {
			p.Streak = Streak{Failures: p.Streak.Failures + 1, Last: finishTime(pod)}
		}
	}
}

func (p *planner) backedOff(s Streak) bool {
	retryAt := s.Last.Add(p.TimeScale.Of(timing.Doubling(firstRetry, lastRetry, s.Failures)))
	if p.reached(retryAt) {
		return true
	}
	p.Hold, p.RetryAt = BackingOff, timing.Sooner(p.RetryAt, retryAt)
	return false
}

// manage keeps as many pods active as the Job can use.
func (p *planner) manage() {
	want := p.wanted()
	if p.Delete = p.surplus(want); len(p.Delete) > 0 {
		// A pod that the Job itself has no use for is not a failure.
		p.Release = append(p.Release, slices.DeleteFunc(slices.Clone(p.Delete), func(pod *corev1.Pod) bool { return !tracked(pod) })...)
		return
	}
	p.Track = slices.DeleteFunc(slices.Clone(p.active), tracked)
	missing := want - len(p.active)
	if p.awaitsTermination() {
		missing -= p.terminating
	}
	missing = min(missing, owned.Burst)
	switch {
	case missing <= 0 || (p.Job.Spec.BackoffLimitPerIndex == nil && !p.backedOff(p.Streak)):
	case p.indexed():
		p.startIndexes(missing)
	default:
		for range missing {
			p.Create = append(p.Create, newPod(p.Job))
		}
	}
}

func (p *planner) wanted() int {
	parallelism := int(*p.Job.Spec.Parallelism)
	switch {
	case p.suspended():
		p.Hold = Suspended
		return 0
	case p.Job.Spec.Completions != nil:
		return min(parallelism, max(p.completions()-p.succeeded, 0))
	case p.succeeded > 0:
		// A work queue is empty once any pod has succeeded. The others finish what they have.
		return len(p.active)
	}
	return parallelism
}

// surplus returns the pods with an index that is invalid or already running, and then the least advanced.
func (p *planner) surplus(want int) []*corev1.Pod {
	var surplus, keep []*corev1.Pod
	taken := map[int]bool{}
	for _, pod := range slices.Backward(owned.DeletionOrder{Now: p.Now}.Sorted(p.active)) {
		index := p.indexOf(pod)
		if len(keep) >= want || (p.indexed() && (index < 0 || taken[index])) {
			surplus = append(surplus, pod)
		} else {
			keep, taken[index] = append(keep, pod), true
		}
	}
	return surplus[:min(len(surplus), owned.Burst)]
}

// startIndexes takes the lowest indexes that are neither closed nor running.
func (p *planner) startIndexes(missing int) {
	taken := slices.Clone(p.completed)
	for _, s := range p.abandoned {
		taken.add(s)
	}
	for _, pod := range p.Pods {
		if index := p.indexOf(pod); index >= 0 && (podstatus.Active(pod) || (p.awaitsTermination() && !podstatus.Finished(pod))) {
			taken.add(span{index, index})
		}
	}
	for index := taken.nextAbsent(0); index < p.completions() && missing > 0; index = taken.nextAbsent(index + 1) {
		missing--
		if pod := newIndexedPod(p.Job, index); p.Job.Spec.BackoffLimitPerIndex == nil || p.inheritFailures(pod, p.latest[index]) {
			p.Create = append(p.Create, pod)
		}
	}
}

// inheritFailures passes an index's counts from its failed pod, if any, to the next. It reports whether that may start yet.
func (p *planner) inheritFailures(pod, failed *corev1.Pod) bool {
	pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = "0"
	if failed == nil {
		return true
	}
	counted, ignored := count(failed, batchv1.JobIndexFailureCountAnnotation), count(failed, batchv1.JobIndexIgnoredFailureCountAnnotation)
	if p.ignored(failed) {
		ignored++
	} else {
		counted++
	}
	pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(counted)
	if ignored > 0 {
		pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation] = strconv.Itoa(ignored)
	}
	return p.backedOff(Streak{Failures: counted + ignored, Last: finishTime(failed)})
}
