// Package job runs a Job's pods to completion, counts each of them exactly once, and deletes the Job when its time to live is over.
package job

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/timescale"
	"github.com/coracle/coracle/internal/timing"
)

// State is what a decision about one unfinished Job rests on. The Job carries the API server's defaults.
type State struct {
	Job  *batchv1.Job
	Pods []*corev1.Pod
	// NamespaceDeleted means that no further pod can be made.
	NamespaceDeleted bool
	// Past is the Streak of the last plan, which remembers pods that have since been deleted. It may be nil.
	Past      *Streak
	TimeScale timescale.Scale
	Now       time.Time
}

// Hold is why a Job that has work left starts no pod for it.
type Hold string

// The reasons for holding pods back.
const (
	Suspended  Hold = "Suspended"
	BackingOff Hold = "BackingOff"
	// Ending has met its criteria for success or failure, and waits for its pods to stop.
	Ending Hold = "Ending"
)

// Plan is what to do about a Job, in this order.
type Plan struct {
	Status batchv1.JobStatus
	// Release are the pods that lose their finalizer, and Track the adopted ones that get it.
	Release, Track []*corev1.Pod
	Delete, Create []*corev1.Pod
	Hold           Hold
	Streak         Streak
	// RetryAt is when the back-off ends. WakeAt is that or the deadline.
	RetryAt time.Time
	WakeAt  time.Time
}

type planner struct {
	State
	Plan
	tally
	now metav1.Time
}

// Decide counts the pods that have ended, and then either ends the Job or keeps the right number running.
func Decide(s State) Plan {
	p := &planner{State: s, now: metav1.NewTime(s.Now).Rfc3339Copy()}
	p.Status = *s.Job.Status.DeepCopy()
	p.survey()
	p.followSuspension()
	outcome := p.outcome()
	p.account(outcome)
	switch {
	case outcome != nil:
		p.end(*outcome)
	case s.Job.DeletionTimestamp == nil && !s.NamespaceDeleted:
		p.manage()
	}
	return p.Plan
}

func (p *planner) suspended() bool { return ptr.Deref(p.Job.Spec.Suspend, false) }

func (p *planner) followSuspension() {
	if condition(&p.Status, batchv1.JobSuccessCriteriaMet) != nil || condition(&p.Status, batchv1.JobFailureTarget) != nil {
		return
	}
	switch was := condition(&p.Status, batchv1.JobSuspended) != nil; {
	case p.suspended() && !was:
		p.setCondition(p.newCondition(batchv1.JobSuspended, "JobSuspended", "Job suspended"))
	case !p.suspended() && was:
		resumed := p.newCondition(batchv1.JobSuspended, "JobResumed", "Job resumed")
		resumed.Status = corev1.ConditionFalse
		p.setCondition(resumed)
		p.Status.StartTime = &p.now
	case !p.suspended() && p.Status.StartTime == nil:
		p.Status.StartTime = &p.now
	}
}

// outcome returns the SuccessCriteriaMet or FailureTarget condition, once the Job's fate is sealed.
func (p *planner) outcome() *batchv1.JobCondition {
	for _, kind := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget} {
		if sealed := condition(&p.Status, kind); sealed != nil {
			return sealed
		}
	}
	if reason, message := p.failure(); reason != "" {
		return p.newCondition(batchv1.JobFailureTarget, reason, message)
	}
	if rule := matchSuccess(p.Job.Spec.SuccessPolicy, p.completed, p.completions()); rule >= 0 {
		return p.newCondition(batchv1.JobSuccessCriteriaMet, batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", rule))
	}
	if p.succeeded >= p.completions() && len(p.active) == 0 {
		return p.newCondition(batchv1.JobSuccessCriteriaMet, batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods")
	}
	return nil
}

func (p *planner) failure() (reason, message string) {
	spec, failedIndexes := &p.Job.Spec, p.abandoned.size()
	switch {
	case p.fatal != "":
		return batchv1.JobReasonPodFailurePolicy, p.fatal
	case p.failed > int(*spec.BackoffLimit) || restartedTooOften(p.Job, p.Pods):
		return batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit"
	case p.pastDeadline():
		return batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline"
	case spec.MaxFailedIndexes != nil && failedIndexes > int(*spec.MaxFailedIndexes):
		return batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes"
	case failedIndexes > 0 && failedIndexes+p.succeeded >= p.completions():
		return batchv1.JobReasonFailedIndexes, "Job has failed indexes"
	}
	return "", ""
}

func (p *planner) pastDeadline() bool {
	if p.Job.Spec.ActiveDeadlineSeconds == nil || p.Status.StartTime == nil || p.suspended() {
		return false
	}
	return p.reached(timing.After(p.Status.StartTime.Time, *p.Job.Spec.ActiveDeadlineSeconds))
}

// reached reports whether a time has come, and otherwise asks to be woken then.
func (p *planner) reached(t time.Time) bool {
	if p.Now.Before(t) {
		p.WakeAt = timing.Sooner(p.WakeAt, t)
		return false
	}
	return true
}

// completions is one for a work queue, which is done when any pod succeeds.
func (p *planner) completions() int { return int(ptr.Deref(p.Job.Spec.Completions, 1)) }

// end stops the Job's pods, and declares it finished when all have stopped and been counted.
func (p *planner) end(outcome batchv1.JobCondition) {
	p.setCondition(&outcome)
	p.Hold, p.Delete = Ending, p.active[:min(len(p.active), owned.Burst)]
	uncounted := p.Status.UncountedTerminatedPods
	if len(p.active)+p.terminating+len(uncounted.Succeeded)+len(uncounted.Failed) > 0 || slices.ContainsFunc(p.Pods, tracked) {
		return
	}
	final := batchv1.JobFailed
	if outcome.Type == batchv1.JobSuccessCriteriaMet {
		final, p.Status.CompletionTime = batchv1.JobComplete, &p.now
	}
	p.setCondition(p.newCondition(final, outcome.Reason, outcome.Message))
}

func (p *planner) newCondition(kind batchv1.JobConditionType, reason, message string) *batchv1.JobCondition {
	return &batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastProbeTime: p.now, LastTransitionTime: p.now}
}

func (p *planner) setCondition(next *batchv1.JobCondition) {
	if i := slices.IndexFunc(p.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == next.Type }); i >= 0 {
		p.Status.Conditions[i] = *next
	} else {
		p.Status.Conditions = append(p.Status.Conditions, *next)
	}
}

// condition returns a condition if it is true.
func condition(status *batchv1.JobStatus, kind batchv1.JobConditionType) *batchv1.JobCondition {
	for _, c := range status.Conditions {
		if c.Type == kind && c.Status == corev1.ConditionTrue {
			return &c
		}
	}
	return nil
}

// Finished returns a Job's Complete or Failed condition, or nil while it has neither.
func Finished(job *batchv1.Job) *batchv1.JobCondition {
	if complete := condition(&job.Status, batchv1.JobComplete); complete != nil {
		return complete
	}
	return condition(&job.Status, batchv1.JobFailed)
}
