// Package cronjob starts a CronJob's Jobs on schedule, and keeps their history short.
package cronjob

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/job"
	"github.com/coracle/coracle/internal/timing"
)

// Reason is the reason of a CronJob's event.
type Reason string

// What a CronJob may notice.
const (
	SawCompletedJob     Reason = "SawCompletedJob"
	MissingJob          Reason = "MissingJob"
	JobAlreadyActive    Reason = "JobAlreadyActive"
	UnexpectedJob       Reason = "UnexpectedJob"
	TooManyMissedTimes  Reason = "TooManyMissedTimes"
	UnknownTimeZone     Reason = "UnknownTimeZone"
	UnparseableSchedule Reason = "UnparseableSchedule"
	InvalidSchedule     Reason = "InvalidSchedule"
)

// Note is something to tell the user.
type Note struct {
	Reason  Reason
	Message string
}

// EventType says whether the note is a warning.
func (n Note) EventType() string {
	if n.Reason == SawCompletedJob || n.Reason == MissingJob || n.Reason == JobAlreadyActive {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// Plan is what to do about a CronJob.
type Plan struct {
	// Delete are the Jobs beyond the history limits, and those that a new one replaces.
	Delete []*batchv1.Job
	// Create is the Job for the start at Due. Started adds it to the status.
	Create *batchv1.Job
	Due    time.Time
	Status batchv1.CronJobStatus
	Notes  []Note
	// Missed is a start that is given up, because its deadline has passed.
	Missed time.Time
	// WakeAt is the next start.
	WakeAt time.Time
}

// Decide follows the Jobs that a CronJob controls, and starts one for the latest time that has come, if none was.
func Decide(cron *batchv1.CronJob, jobs []*batchv1.Job, now time.Time) Plan {
	p := Plan{Status: *cron.Status.DeepCopy()}
	p.follow(jobs)
	if cron.DeletionTimestamp != nil {
		return p
	}
	p.prune(jobs, batchv1.JobComplete, cron.Spec.SuccessfulJobsHistoryLimit)
	p.prune(jobs, batchv1.JobFailed, cron.Spec.FailedJobsHistoryLimit)
	if !ptr.Deref(cron.Spec.Suspend, false) && p.findDue(cron, now) {
		p.start(cron, jobs)
	}
	for _, j := range jobs {
		if job.Finished(j) == nil && j.DeletionTimestamp == nil && !p.lists(j) && !slices.Contains(p.Delete, j) {
			p.note(UnexpectedJob, "Saw a job that the controller did not create or forgot: %s", j.Name)
		}
	}
	return p
}

func (p *Plan) note(reason Reason, format string, args ...any) {
	p.Notes = append(p.Notes, Note{reason, fmt.Sprintf(format, args...)})
}

func (p *Plan) lists(j *batchv1.Job) bool {
	return slices.ContainsFunc(p.Status.Active, func(ref corev1.ObjectReference) bool { return ref.UID == j.UID })
}

func (p *Plan) follow(jobs []*batchv1.Job) {
	p.Status.Active = slices.DeleteFunc(p.Status.Active, func(ref corev1.ObjectReference) bool {
		i := slices.IndexFunc(jobs, func(j *batchv1.Job) bool { return j.UID == ref.UID })
		if i < 0 {
			p.note(MissingJob, "Active job went missing: %s", ref.Name)
			return true
		}
		final := job.Finished(jobs[i])
		if final != nil {
			p.note(SawCompletedJob, "Saw completed job: %s, condition: %s", ref.Name, final.Type)
		}
		return final != nil
	})
	for _, j := range jobs {
		if done := j.Status.CompletionTime; done != nil && (p.Status.LastSuccessfulTime == nil || p.Status.LastSuccessfulTime.Before(done)) {
			p.Status.LastSuccessfulTime = done
		}
	}
}

func (p *Plan) prune(jobs []*batchv1.Job, outcome batchv1.JobConditionType, limit *int32) {
	ended := slices.DeleteFunc(slices.Clone(jobs), func(j *batchv1.Job) bool {
		final := job.Finished(j)
		return final == nil || final.Type != outcome || j.DeletionTimestamp != nil
	})
	if limit == nil || len(ended) <= int(*limit) {
		return
	}
	started := func(j *batchv1.Job) time.Time { return ptr.Deref(j.Status.StartTime, j.CreationTimestamp).Time }
	slices.SortFunc(ended, func(a, b *batchv1.Job) int {
		return cmp.Or(started(a).Compare(started(b)), cmp.Compare(a.Name, b.Name))
	})
	p.Delete = append(p.Delete, ended[:len(ended)-int(*limit)]...)
}

// findDue sets Due and WakeAt, and reports whether a start is due.
func (p *Plan) findDue(cron *batchv1.CronJob, now time.Time) bool {
	s, trouble := parseSchedule(&cron.Spec)
	if trouble != nil {
		p.Notes = append(p.Notes, *trouble)
		return false
	}
	since := ptr.Deref(cron.Status.LastScheduleTime, cron.CreationTimestamp).Time
	start, many := s.latest(since, now)
	if p.WakeAt = s.after(cmp.Or(start, since)); p.WakeAt.IsZero() {
		p.note(InvalidSchedule, "invalid schedule: %s : it names no time in the next five years", cron.Spec.Schedule)
	}
	deadline := cron.Spec.StartingDeadlineSeconds
	if start.IsZero() || (deadline != nil && now.After(timing.After(start, *deadline))) {
		p.Missed = start
		return false
	}
	if many && deadline == nil {
		p.note(TooManyMissedTimes, "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew")
	}
	p.Due = start
	return true
}

func (p *Plan) start(cron *batchv1.CronJob, jobs []*batchv1.Job) {
	next := newJob(cron, p.Due)
	// The name stands for the time, so a Job that was created just before a crash is found, not repeated.
	if i := slices.IndexFunc(jobs, func(j *batchv1.Job) bool { return j.Name == next.Name }); i >= 0 {
		p.Started(jobs[i])
		return
	}
	switch cron.Spec.ConcurrencyPolicy {
	case batchv1.ForbidConcurrent:
		if len(p.Status.Active) > 0 {
			p.note(JobAlreadyActive, "Not starting job because prior execution is running and concurrency policy is Forbid")
			return
		}
	case batchv1.ReplaceConcurrent:
		p.Delete = append(p.Delete, slices.DeleteFunc(slices.Clone(jobs), func(j *batchv1.Job) bool { return !p.lists(j) })...)
		p.Status.Active = nil
	}
	p.Create = next
}

// Started records the Job of the due start in the status.
func (p *Plan) Started(j *batchv1.Job) {
	p.Status.LastScheduleTime = &metav1.Time{Time: p.Due}
	if job.Finished(j) == nil && !p.lists(j) {
		p.Status.Active = append(p.Status.Active, corev1.ObjectReference{
			APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job",
			Namespace: j.Namespace, Name: j.Name, UID: j.UID, ResourceVersion: j.ResourceVersion,
		})
	}
}

func newJob(cron *batchv1.CronJob, start time.Time) *batchv1.Job {
	template := &cron.Spec.JobTemplate
	j := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Name:   fmt.Sprintf("%s-%d", cron.Name, start.Unix()/60),
			Labels: maps.Clone(template.Labels), Annotations: maps.Clone(template.Annotations),
		},
		Spec: *template.Spec.DeepCopy(),
	}
	metav1.SetMetaDataAnnotation(&j.ObjectMeta, batchv1.CronJobScheduledTimestampAnnotation, start.Format(time.RFC3339))
	return j
}
