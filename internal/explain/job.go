package explain

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/cronjob"
	"github.com/coracle/coracle/internal/controller/job"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
	"github.com/coracle/coracle/internal/view"
)

// The causes of a Job's or CronJob's state.
const (
	JobFailed  Cause = "JobFailed"
	BackingOff Cause = "BackingOff"
	Suspended  Cause = "Suspended"
	// RunSkipped is a CronJob whose last Job is still running, and forbids another.
	RunSkipped  Cause = "RunSkipped"
	BadSchedule Cause = "BadSchedule"
)

func explainJob(v *view.View, j *batchv1.Job, e *Explanation) {
	pods, ok := e.podsOf(v, j)
	if !ok {
		return
	}
	e.show("Pods", "%d running, %d succeeded of %d needed, %d failed.", j.Status.Active, j.Status.Succeeded, ptr.Deref(j.Spec.Completions, 1), j.Status.Failed)
	if final := job.Finished(j); final != nil {
		e.finishedJob(v, j, final, pods)
		return
	}
	if job.ManagedElsewhere(j) {
		e.is(NotModelled, "is run by the controller %s", *j.Spec.ManagedBy)
		return
	}
	plan := job.Decide(job.State{Job: j, Pods: pods, TimeScale: v.TimeScale, Now: v.Now})
	switch {
	case plan.Hold == job.Suspended:
		e.is(Suspended, "is suspended, so it runs no pods")
		e.then("To resume it: %s", e.kubectl(`patch job %s -p '{"spec":{"suspend":false}}'`, j.Name))
	case plan.Hold == job.Ending:
		e.is(Reconciling, "is about to end, once its pods have stopped: %s", plan.Status.Conditions[len(plan.Status.Conditions)-1].Message)
		e.blameStopping(v, pods)
	case plan.Hold == job.BackingOff:
		e.is(BackingOff, "is waiting to try again, after a pod failed")
		e.then("The next pod starts at %s. The wait doubles with each failure in a row.", when(plan.RetryAt, v.Now))
		e.showLimit(j)
		e.blameFailed(v, pods)
	case len(plan.Create) > 0:
		e.aboutToCreate(v, j, len(plan.Create))
	case *j.Spec.Parallelism == 0:
		e.is(Suspended, "runs no pods, because its parallelism is 0")
	case *plan.Status.Ready < plan.Status.Active || (plan.Status.Active == 0 && *plan.Status.Terminating > 0):
		e.is(PodsUnavailable, "has %d of its %s running and Ready", *plan.Status.Ready, count(plan.Status.Active, "active pod"))
		e.blame(v, pods, 0)
	default:
		e.is(Healthy, "is running %s", count(plan.Status.Active, "pod"))
	}
	if limit := j.Spec.ActiveDeadlineSeconds; limit != nil && j.Status.StartTime != nil && plan.Hold != job.Suspended && plan.Hold != job.Ending {
		e.then("Its deadline is at %s.", when(timing.After(j.Status.StartTime.Time, *limit), v.Now))
	}
}

func (e *Explanation) showLimit(j *batchv1.Job) {
	if perIndex := j.Spec.BackoffLimitPerIndex; perIndex != nil {
		e.then("An index is given up when it has failed %s.", count(int64(*perIndex)+1, "time"))
	} else {
		e.then("It gives up when %s have failed.", count(int64(*j.Spec.BackoffLimit)+1, "pod"))
	}
}

func (e *Explanation) finishedJob(v *view.View, j *batchv1.Job, final *batchv1.JobCondition, pods []*corev1.Pod) {
	if at := when(final.LastTransitionTime.Time, v.Now); final.Type == batchv1.JobComplete {
		e.is(Completed, "completed at %s", at)
	} else {
		e.is(JobFailed, "failed at %s with %s: %s", at, final.Reason, final.Message)
		e.then("A failed Job never runs again. Delete it and create it afresh.")
		e.blameFailed(v, pods)
	}
	if expiry := job.Expiry(j); !expiry.IsZero() {
		e.then("It is deleted with its pods at %s.", when(expiry, v.Now))
	}
}

// blameFailed goes on to the newest pod that has failed.
func (e *Explanation) blameFailed(v *view.View, pods []*corev1.Pod) {
	failed := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed })
	if len(failed) > 0 {
		e.Because = about(v, slices.MaxFunc(failed, owned.OlderFirst), explainPod)
	} else if !slices.ContainsFunc(pods, podstatus.Active) {
		e.show("Pods", "No failed pod is left to look at.")
	}
}

func explainCronJob(v *view.View, cron *batchv1.CronJob, e *Explanation) {
	if e.heldByFinalizers(v, cron) {
		return
	}
	jobs, ok := childrenOf[*batchv1.Job](v, cron)
	if !ok {
		e.is(Unknown, "cannot be explained without its Jobs")
		return
	}
	if cron.Spec.TimeZone == nil && !v.Coracle {
		v.Gap("The CronJob names no time zone, and that of the cluster's controller manager is taken to be UTC.")
	}
	e.show("Schedule", "%s, in %s.", cron.Spec.Schedule, ptr.Deref(cron.Spec.TimeZone, "UTC"))
	if last := cron.Status.LastScheduleTime; last != nil {
		e.show("Schedule", "It last started the run of %s.", when(last.Time, v.Now))
	}
	plan := cronjob.Decide(cron, jobs, v.Now)
	if !plan.Missed.IsZero() {
		e.History = append(e.History, "The run of "+when(plan.Missed, v.Now)+" was skipped, as it could not start within startingDeadlineSeconds.")
	}
	e.cronPlan(v, cron, jobs, plan)
	if !plan.WakeAt.IsZero() {
		e.then("The next run is due at %s.", when(plan.WakeAt, v.Now))
	}
}

func (e *Explanation) cronPlan(v *view.View, cron *batchv1.CronJob, jobs []*batchv1.Job, plan cronjob.Plan) {
	for _, note := range plan.Notes {
		switch note.Reason {
		case cronjob.UnknownTimeZone, cronjob.UnparseableSchedule, cronjob.InvalidSchedule:
			e.is(BadSchedule, "never runs: %s", note.Message)
			return
		case cronjob.JobAlreadyActive:
			running := plan.Status.Active[0].Name
			e.is(RunSkipped, "is holding back the run of %s, because Job %s is still active and its concurrencyPolicy is Forbid", when(plan.Due, v.Now), running)
			e.Because = about(v, jobs[slices.Index(view.Names(jobs), running)], explainJob)
			return
		}
	}
	var newest *Explanation
	if len(jobs) > 0 {
		newest = about(v, slices.MaxFunc(jobs, owned.OlderFirst), explainJob)
	}
	switch event := eventsOf(v, cron).latest("FailedCreate", "SuccessfulCreate"); {
	case ptr.Deref(cron.Spec.Suspend, false):
		e.is(Suspended, "is suspended, so it starts no Jobs")
		e.then("To resume it: %s", e.kubectl(`patch cronjob %s -p '{"spec":{"suspend":false}}'`, cron.Name))
	case plan.Create != nil && event != nil && event.Reason == "FailedCreate":
		e.is(PodsRefused, "cannot start the run of %s: %s", when(plan.Due, v.Now), event.Message)
	case plan.Create != nil:
		e.is(Reconciling, "is about to start the run of %s", when(plan.Due, v.Now))
	case newest != nil && newest.Cause != Healthy && newest.Cause != Completed:
		e.is(newest.Cause, "is on schedule, but its latest Job, %s, is not well", newest.Name)
		e.Because = newest
	default:
		e.is(Healthy, "is on schedule, with %s running", count(len(plan.Status.Active), "Job"))
	}
}
