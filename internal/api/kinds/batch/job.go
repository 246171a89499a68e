package batch

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func jobs() kind.Kind {
	return &kind.Of[*batchv1.Job]{
		Version:        batchv1.SchemeGroupVersion,
		Resource:       "jobs",
		Categories:     []string{"all"},
		Default:        defaultJob,
		Disabled:       disabledInJob("spec"),
		PrepareCreate:  generateSelector,
		Generation:     kind.Spec[*batchv1.Job],
		Validate:       validateJob,
		ValidateCreate: validateNewJob,
		ValidateUpdate: validateJobUpdate,
		Warnings:       func(j *batchv1.Job) []string { return podspec.WorkloadWarnings(j.Name, &j.Spec.Template) },
		Collection:     rest.OrphanDependents,
		OrphanWarning: "child pods are preserved by default when jobs are deleted; " +
			"set propagationPolicy=Background to remove them or set propagationPolicy=Orphan to suppress this warning",
		Columns: podspec.Columns(table.Name, table.Text("Status"), table.Text("Completions"), table.Text("Duration"), table.Age),
		Row: func(j *batchv1.Job) []any {
			return []any{
				j.Name, jobStatus(j), jobCompletions(j), jobDuration(&j.Status), j.CreationTimestamp,
				podspec.Names(&j.Spec.Template), podspec.Images(&j.Spec.Template), metav1.FormatLabelSelector(j.Spec.Selector),
			}
		},
		Fields: map[string]func(*batchv1.Job) string{
			"status.successful": func(j *batchv1.Job) string { return strconv.Itoa(int(j.Status.Succeeded)) },
		},
		Status: &kind.Status[*batchv1.Job]{
			Validate: validateJobStatus,
		},
	}
}

func defaultJob(j *batchv1.Job) {
	spec := &j.Spec
	defaultJobTemplate(spec)
	if spec.Parallelism == nil {
		kind.FillPointer(&spec.Completions, 1)
	}
	kind.FillPointer(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		kind.FillPointer(&spec.BackoffLimit, math.MaxInt32)
	}
	kind.FillPointer(&spec.BackoffLimit, 6)
	kind.FillPointer(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	kind.FillPointer(&spec.Suspend, false)
	kind.FillPointer(&spec.ManualSelector, false)
	if spec.PodFailurePolicy != nil {
		kind.FillPointer(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	kind.FillPointer(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	if len(j.Labels) == 0 && spec.Template.Labels != nil {
		// One map on purpose: as upstream, such a Job also gets the labels that generateSelector adds.
		j.Labels = spec.Template.Labels
	}
}

// defaultJobTemplate fills in the part of a Job's spec that is also filled in within a CronJob.
func defaultJobTemplate(spec *batchv1.JobSpec) {
	podspec.DefaultTemplate(&spec.Template)
	if spec.PodFailurePolicy == nil {
		return
	}
	for _, rule := range spec.PodFailurePolicy.Rules {
		for i := range rule.OnPodConditions {
			kind.Fill(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}

// generatedLabels are the labels that tie pods to a Job whose selector is not its user's.
func generatedLabels(j *batchv1.Job) map[string]string {
	uid := string(j.UID)
	return map[string]string{"job-name": j.Name, batchv1.JobNameLabel: j.Name, "controller-uid": uid, batchv1.ControllerUidLabel: uid}
}

func generateSelector(_ context.Context, j *batchv1.Job) {
	if *j.Spec.ManualSelector {
		return
	}
	for key, value := range generatedLabels(j) {
		if !metav1.HasLabel(j.Spec.Template.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&j.Spec.Template.ObjectMeta, key, value)
		}
	}
	kind.FillPointer(&j.Spec.Selector, metav1.LabelSelector{})
	j.Spec.Selector.MatchLabels = labels.Merge(labels.Set{batchv1.ControllerUidLabel: string(j.UID)}, j.Spec.Selector.MatchLabels)
}

func jobIs(status *batchv1.JobStatus, t batchv1.JobConditionType) bool {
	return slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue })
}

func jobStatus(j *batchv1.Job) string {
	if j.DeletionTimestamp != nil && !jobIs(&j.Status, batchv1.JobComplete) && !jobIs(&j.Status, batchv1.JobFailed) {
		return "Terminating"
	}
	for _, t := range []batchv1.JobConditionType{
		batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet,
	} {
		if jobIs(&j.Status, t) {
			return string(t)
		}
	}
	return "Running"
}

func jobCompletions(j *batchv1.Job) string {
	if j.Spec.Completions == nil && *j.Spec.Parallelism > 1 {
		return fmt.Sprintf("%d/1 of %d", j.Status.Succeeded, *j.Spec.Parallelism)
	}
	return fmt.Sprintf("%d/%d", j.Status.Succeeded, ptr.Deref(j.Spec.Completions, 1))
}

func jobDuration(s *batchv1.JobStatus) string {
	if s.StartTime == nil {
		return ""
	}
	return duration.HumanDuration(ptr.Deref(s.CompletionTime, metav1.Now()).Sub(s.StartTime.Time))
}
