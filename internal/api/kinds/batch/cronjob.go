package batch

import (
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func cronJobs() kind.Kind {
	return &kind.Of[*batchv1.CronJob]{
		Version:    batchv1.SchemeGroupVersion,
		Resource:   "cronjobs",
		ShortNames: []string{"cj"},
		Categories: []string{"all"},
		Default: func(c *batchv1.CronJob) {
			defaultJobTemplate(&c.Spec.JobTemplate.Spec)
			kind.Fill(&c.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
			kind.FillPointer(&c.Spec.Suspend, false)
			kind.FillPointer(&c.Spec.SuccessfulJobsHistoryLimit, 3)
			kind.FillPointer(&c.Spec.FailedJobsHistoryLimit, 1)
		},
		Disabled:   disabledInJob("spec.jobTemplate.spec"),
		Generation: kind.Spec[*batchv1.CronJob],
		Validate:   validateCronJob,
		Warnings:   cronJobWarnings,
		Columns: podspec.Columns(table.Name, table.Text("Schedule"), table.Text("Timezone"), table.Boolean("Suspend"),
			table.Integer("Active"), table.Text("Last Schedule"), table.Age),
		Row:    cronJobRow,
		Status: &kind.Status[*batchv1.CronJob]{},
	}
}

func cronJobRow(c *batchv1.CronJob) []any {
	last, suspended, job := table.None, "False", &c.Spec.JobTemplate.Spec
	if c.Status.LastScheduleTime != nil {
		last = table.Since(c.Status.LastScheduleTime.Time)
	}
	if *c.Spec.Suspend {
		suspended = "True"
	}
	return []any{
		c.Name, c.Spec.Schedule, table.Optional(c.Spec.TimeZone, table.None), suspended, len(c.Status.Active), last, c.CreationTimestamp,
		podspec.Names(&job.Template), podspec.Images(&job.Template), metav1.FormatLabelSelector(job.Selector),
	}
}

func validateCronJob(at check.At, c *batchv1.CronJob) {
	if len(c.Name) > 52 { // its Jobs' names add 11, and must fit in a label
		at.Child("metadata", "name").Invalid(c.Name, "must be no more than 52 characters")
	}
	at, spec := at.Child("spec"), &c.Spec
	at.Child("schedule").Needs(spec.Schedule, schedule)
	at.Child("timeZone").IfSet(spec.TimeZone, timeZone)
	check.NonNegative(at.Child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	check.OneOf(at.Child("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	at.Counts(map[string]int32{"successfulJobsHistoryLimit": *spec.SuccessfulJobsHistoryLimit, "failedJobsHistoryLimit": *spec.FailedJobsHistoryLimit})
	at, job := at.Child("jobTemplate", "spec"), &spec.JobTemplate.Spec
	validateJobSpec(at, job)
	if job.Selector != nil {
		at.Child("selector").Invalid(job.Selector, "`selector` will be auto-generated")
	}
	if ptr.Deref(job.ManualSelector, false) {
		at.Child("manualSelector").NotSupported(true, "nil", "false")
	}
}

func schedule(text string) []string {
	if strings.Contains(text, "TZ") {
		return []string{"cannot use TZ or CRON_TZ in schedule, use timeZone field instead"}
	}
	if _, err := cron.ParseStandard(text); err != nil {
		return []string{err.Error()}
	}
	return nil
}

var zonePart = check.Pattern(`^[A-Za-z.0-9_+][A-Za-z.0-9_+-]{0,13}$`)

func timeZone(name string) []string {
	if name == "" {
		return []string{"timeZone must be nil or non-empty string"}
	}
	if slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part == "." || part == ".." || !zonePart(part) }) {
		return []string{"unknown time zone " + name}
	}
	if strings.EqualFold(name, "Local") {
		return []string{"timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"}
	}
	if _, err := time.LoadLocation(name); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func cronJobWarnings(c *batchv1.CronJob) []string {
	return append(podspec.NameWarnings(c.Name, "Pod names and hostnames"),
		podspec.Warnings("spec.jobTemplate.spec.template.", &c.Spec.JobTemplate.Spec.Template)...)
}
