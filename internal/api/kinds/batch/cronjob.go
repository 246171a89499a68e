package batch

import (
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
