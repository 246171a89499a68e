package batch

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// validateJobStatus holds a controller, Coracle's or one named in managedBy, to the order in which a Job ends.
// Each group of rules applies only to a write that changes what it is about.
func validateJobStatus(at check.At, j, old *batchv1.Job) {
	at, s, was := at.Child("status"), &j.Status, &old.Status
	at.Counts(map[string]int32{
		"active": s.Active, "succeeded": s.Succeeded, "failed": s.Failed, "ready": ptr.Deref(s.Ready, 0), "terminating": ptr.Deref(s.Terminating, 0),
	})
	validateUncounted(at.Child("uncountedTerminatedPods"), s.UncountedTerminatedPods)
	if ready := ptr.Deref(s.Ready, 0); ready > s.Active && (s.Active != was.Active || !check.Same(s.Ready, was.Ready)) {
		at.Child("ready").Invalid(ready, "cannot set more ready pods than active")
	}
	if s.Failed < was.Failed {
		at.Child("failed").Invalid(s.Failed, "cannot decrease the failed counter")
	}
	// An indexed Job that can be scaled down forgets the successes of the indexes that it drops.
	if elastic := isIndexed(&j.Spec) && check.Same(j.Spec.Completions, j.Spec.Parallelism); s.Succeeded < was.Succeeded && !elastic {
		at.Child("succeeded").Invalid(s.Succeeded, "cannot decrease the succeeded counter")
	}
	if s.CompletedIndexes != was.CompletedIndexes || !check.Same(s.FailedIndexes, was.FailedIndexes) {
		validateIndexStatus(at, j)
	}
	validateJobTimes(at, j, was)
	validateJobConditions(at.Child("conditions"), j, was)
	if jobIs(s, batchv1.JobComplete) || jobIs(s, batchv1.JobFailed) {
		validateFinished(at, j)
	}
}

func validateUncounted(at check.At, pods *batchv1.UncountedTerminatedPods) {
	if pods == nil {
		return
	}
	seen := check.Seen[types.UID]{}
	validateList := func(at check.At, uids []types.UID) {
		for i, uid := range uids {
			if uid == "" {
				at.Index(i).Invalid(uid, "must not be empty")
			} else {
				seen.Unique(at.Index(i), uid)
			}
		}
	}
	validateList(at.Child("succeeded"), pods.Succeeded)
	validateList(at.Child("failed"), pods.Failed)
}

func validateIndexStatus(at check.At, j *batchv1.Job) {
	s := &j.Status
	if s.CompletedIndexes != "" && !isIndexed(&j.Spec) {
		at.Child("completedIndexes").Invalid(s.CompletedIndexes, "cannot set non-empty completedIndexes when non-indexed completion mode")
	}
	if s.FailedIndexes != nil && j.Spec.BackoffLimitPerIndex == nil {
		at.Child("failedIndexes").Invalid(*s.FailedIndexes, "cannot set non-null failedIndexes when backoffLimitPerIndex is null")
	}
	if j.Spec.Completions == nil {
		return
	}
	parse := func(name, text string) []indexRange {
		ranges, err := parseIndexes(text, *j.Spec.Completions)
		if err != nil {
			at.Child(name).Invalidf(text, "error parsing %s: %v", name, err)
		}
		return ranges
	}
	completed, failed := parse("completedIndexes", s.CompletedIndexes), parse("failedIndexes", ptr.Deref(s.FailedIndexes, ""))
	for len(completed) > 0 && len(failed) > 0 {
		switch c, f := completed[0], failed[0]; {
		case c.last < f.first:
			completed = completed[1:]
		case f.last < c.first:
			failed = failed[1:]
		default:
			at.Child("failedIndexes").Invalidf(*s.FailedIndexes, "failedIndexes and completedIndexes overlap at index: %d", max(c.first, f.first))
			return
		}
	}
}

func validateJobTimes(at check.At, j *batchv1.Job, was *batchv1.JobStatus) {
	s, ended := &j.Status, at.Child("completionTime")
	switch complete := jobIs(s, batchv1.JobComplete); {
	case complete && s.CompletionTime == nil:
		ended.Required("completionTime is required for Complete jobs")
	case !complete && s.CompletionTime != nil:
		ended.Invalid(s.CompletionTime, "cannot set completionTime when there is no Complete=True condition")
	}
	if s.CompletionTime.Before(s.StartTime) {
		ended.Invalid(s.CompletionTime, "must be equal to or after `startTime`")
	}
	if was.CompletionTime != nil && s.CompletionTime != nil {
		ended.Immutable(s.CompletionTime, was.CompletionTime)
	}
	resuming := jobIs(was, batchv1.JobSuspended) && !jobIs(s, batchv1.JobSuspended)
	if was.StartTime != nil && !was.StartTime.Equal(s.StartTime) && !*j.Spec.Suspend && !resuming {
		at.Child("startTime").Required("startTime cannot be removed for unsuspended job")
	}
}

func validateJobConditions(at check.At, j *batchv1.Job, was *batchv1.JobStatus) {
	is := func(t batchv1.JobConditionType) bool { return jobIs(&j.Status, t) }
	complete, failed := is(batchv1.JobComplete), is(batchv1.JobFailed)
	failing, succeeding := is(batchv1.JobFailureTarget), is(batchv1.JobSuccessCriteriaMet)
	problems := check.Complaints(
		check.If(complete && failed, "cannot set Complete=True and Failed=true conditions"),
		check.If(complete && failing, "cannot set Complete=True and FailureTarget=true conditions"),
		check.If(failed && !failing, "cannot set Failed=True condition without the FailureTarget=true condition"),
		check.If(complete && !succeeding, "cannot set Complete=True condition without the SuccessCriteriaMet=true condition"),
		check.If(succeeding && failed, "cannot set SuccessCriteriaMet=True and Failed=true conditions"),
		check.If(succeeding && failing, "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions"),
	)
	for _, t := range []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet} {
		if jobIs(was, t) && !is(t) {
			problems = append(problems, fmt.Sprintf("cannot disable the terminal %s=True condition", t))
		}
	}
	at.Problems(field.OmitValueType{}, problems)
}

func validateFinished(at check.At, j *batchv1.Job) {
	s := &j.Status
	if s.Active > 0 {
		at.Child("active").Invalid(s.Active, "active>0 is invalid for finished job")
	}
	if ptr.Deref(s.Terminating, 0) > 0 {
		at.Child("terminating").Invalid(s.Terminating, "terminating>0 is invalid for finished job")
	}
	if neverRan := *j.Spec.Suspend && ptr.Deref(j.Spec.Completions, 1) == 0; s.StartTime == nil && !neverRan {
		at.Child("startTime").Required("startTime is required for finished job")
	}
	if pods := s.UncountedTerminatedPods; pods != nil && len(pods.Succeeded)+len(pods.Failed) > 0 {
		at.Child("uncountedTerminatedPods").Invalid(pods, "must be empty for finished job")
	}
}
