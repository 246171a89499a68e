package cronjob

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const layout = "2006-01-02 15:04"

func at(t *testing.T, text string) time.Time {
	parsed, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func describe(p Plan) string {
	var words []string
	if p.Create != nil {
		words = append(words, "start "+p.Due.UTC().Format(layout))
	}
	for _, j := range p.Delete {
		words = append(words, "delete "+j.Name)
	}
	for _, note := range p.Notes {
		words = append(words, string(note.Reason))
	}
	if !p.WakeAt.IsZero() {
		words = append(words, "next "+p.WakeAt.UTC().Format(layout))
	}
	return strings.Join(words, ", ")
}

func TestSchedule(t *testing.T) {
	type spec = batchv1.CronJobSpec
	for _, test := range []struct {
		spec            spec
		last, now, want string
	}{
		{spec{Schedule: "0 * * * *"}, "2026-03-02 11:00", "2026-03-02 11:59", "next 2026-03-02 12:00"},
		{spec{Schedule: "0 * * * *"}, "2026-03-02 11:00", "2026-03-02 12:00", "start 2026-03-02 12:00, next 2026-03-02 13:00"},
		{spec{Schedule: "0 * * * *"}, "2026-03-02 08:00", "2026-03-02 12:30", "start 2026-03-02 12:00, next 2026-03-02 13:00"},
		{spec{Schedule: "0 * * * *", StartingDeadlineSeconds: new(int64(60))}, "2026-03-02 08:00", "2026-03-02 12:30", "next 2026-03-02 13:00"},
		{spec{Schedule: "0 * * * *", Suspend: new(true)}, "2026-03-02 08:00", "2026-03-02 12:30", ""},
		{spec{Schedule: "* 9 * * 1-5"}, "1990-01-01 00:00", "2026-03-01 12:00", "start 2026-02-27 09:59, TooManyMissedTimes, next 2026-03-02 09:00"},
		{spec{Schedule: "@every 7m"}, "2026-03-01 00:00", "2026-03-02 00:00", "start 2026-03-01 23:55, TooManyMissedTimes, next 2026-03-02 00:02"},
		// The clocks go forward between these two runs.
		{spec{Schedule: "0 9 * * *", TimeZone: new("America/New_York")}, "2026-03-06 14:00", "2026-03-07 14:00", "start 2026-03-07 14:00, next 2026-03-08 13:00"},
		{spec{Schedule: "0 0 30 2 *"}, "2026-03-02 11:00", "2026-03-02 12:00", "InvalidSchedule"},
		{spec{Schedule: "soon"}, "2026-03-02 11:00", "2026-03-02 12:00", "UnparseableSchedule"},
		{spec{Schedule: "TZ=UTC"}, "2026-03-02 11:00", "2026-03-02 12:00", "UnparseableSchedule"},
		{spec{Schedule: "@daily", TimeZone: new("Mars/Olympus")}, "2026-03-02 11:00", "2026-03-02 12:00", "UnknownTimeZone"},
	} {
		cron := &batchv1.CronJob{Spec: test.spec, Status: batchv1.CronJobStatus{LastScheduleTime: &metav1.Time{Time: at(t, test.last)}}}
		if got := describe(Decide(cron, nil, at(t, test.now))); got != test.want {
			t.Errorf("%q from %s at %s:\n got %s\nwant %s", test.spec.Schedule, test.last, test.now, got, test.want)
		}
	}
}

func TestJobs(t *testing.T) {
	now := at(t, "2026-03-02 12:00")
	job := func(name string, outcome batchv1.JobConditionType) *batchv1.Job {
		return &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
			Status:     batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: outcome, Status: corev1.ConditionTrue}}},
		}
	}
	type jobs = []*batchv1.Job
	const start, done, failed = "start 2026-03-02 12:00, ", batchv1.JobComplete, batchv1.JobFailed
	for name, test := range map[string]struct {
		policy batchv1.ConcurrencyPolicy
		jobs   jobs
		want   string
		active int
	}{
		"Allow":               {"Allow", jobs{job("listed", "")}, start, 1},
		"Forbid":              {"Forbid", jobs{job("listed", "")}, "JobAlreadyActive, ", 1},
		"Forbid, once done":   {"Forbid", jobs{job("listed", done)}, start + "SawCompletedJob, ", 0},
		"Forbid, once gone":   {"Forbid", nil, start + "MissingJob, ", 0},
		"Replace":             {"Replace", jobs{job("listed", ""), job("manual", "")}, start + "delete listed, UnexpectedJob, ", 0},
		"made before a crash": {"Replace", jobs{job("listed", ""), job(fmt.Sprint("cron-", now.Unix()/60), "")}, "", 2},
		"history":             {"Allow", jobs{job("listed", ""), job("b", done), job("a", done), job("c", failed)}, start + "delete a, delete c, ", 1},
	} {
		cron := &batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{Name: "cron", CreationTimestamp: metav1.NewTime(now.Add(-time.Minute))},
			Spec:       batchv1.CronJobSpec{Schedule: "@hourly", ConcurrencyPolicy: test.policy, SuccessfulJobsHistoryLimit: new(int32(1)), FailedJobsHistoryLimit: new(int32(0))},
			Status:     batchv1.CronJobStatus{Active: []corev1.ObjectReference{{Name: "listed", UID: "listed"}}},
		}
		plan := Decide(cron, test.jobs, now)
		if got, want := describe(plan), test.want+"next 2026-03-02 13:00"; got != want || len(plan.Status.Active) != test.active {
			t.Errorf("%s: %d active\n got %s\nwant %s", name, len(plan.Status.Active), got, want)
		}
	}
}
