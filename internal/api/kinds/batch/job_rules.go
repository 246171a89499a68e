package batch

import (
	"fmt"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

// The sizes that keep an indexed Job's status within an object's limits.
const (
	maxIndexes         = 100_000
	maxFailedWhenLarge = 10_000
)

func isIndexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func validateJob(at check.At, j *batchv1.Job) {
	at = at.Child("spec")
	validateJobSpec(at, &j.Spec)
	if j.Spec.Selector == nil {
		at.Child("selector").Required("")
	}
	at.Child("selector").Selector(j.Spec.Selector)
	if selector, err := metav1.LabelSelectorAsSelector(j.Spec.Selector); err == nil {
		podspec.ValidateSelected(at.Child("template"), &j.Spec.Template, selector)
	}
}

func validateNewJob(at check.At, j *batchv1.Job) {
	validateGeneratedSelector(at, j, true)
	if count := ptr.Deref(j.Spec.Completions, 0); isIndexed(&j.Spec) && count > 0 {
		if last := fmt.Sprintf("%s-%d", j.Name, count-1); len(check.Label(last)) > 0 {
			at.Child("metadata", "name").Invalid(j.Name, "will not able to create pod with invalid DNS label: "+last)
		}
	}
}

// validateGeneratedSelector requires the labels with a domain only if prefixed is set: a Job that never had them can do without.
func validateGeneratedSelector(at check.At, j *batchv1.Job, prefixed bool) {
	if *j.Spec.ManualSelector || j.Spec.Selector == nil {
		return
	}
	generated := generatedLabels(j)
	maps.DeleteFunc(generated, func(key, _ string) bool { return !prefixed && strings.Contains(key, "/") })
	for _, key := range check.Sorted(generated) {
		if j.Spec.Template.Labels[key] != generated[key] {
			at.Child("spec", "template", "metadata", "labels").Key(key).Invalidf(j.Spec.Template.Labels, "must be '%s'", generated[key])
		}
	}
	if selector, err := metav1.LabelSelectorAsSelector(j.Spec.Selector); err == nil && !selector.Matches(labels.Set(generated)) {
		at.Child("spec", "selector").Invalid(j.Spec.Selector, "`selector` not auto-generated")
	}
}

// validateJobSpec checks a Job's spec, or one in a CronJob, which has had fewer defaults.
func validateJobSpec(at check.At, spec *batchv1.JobSpec) {
	check.NonNegative(at.Child("parallelism"), spec.Parallelism)
	check.NonNegative(at.Child("completions"), spec.Completions)
	check.NonNegative(at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	check.NonNegative(at.Child("backoffLimit"), spec.BackoffLimit)
	check.NonNegative(at.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	check.NonNegative(at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	check.NonNegative(at.Child("maxFailedIndexes"), spec.MaxFailedIndexes)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		at.Child("backoffLimitPerIndex").Required("when maxFailedIndexes is specified")
	}
	if spec.ManagedBy != nil {
		at.Add(validation.IsDomainPrefixedPath(at.Child("managedBy").Path, *spec.ManagedBy))
		at.Child("managedBy").MaxBytes(len(*spec.ManagedBy), 63)
	}
	validateCompletionMode(at, spec)
	if spec.PodFailurePolicy == nil {
		check.OptionalOneOf(at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed, batchv1.TerminatingOrFailed)
	} else {
		validateFailurePolicy(at.Child("podFailurePolicy", "rules"), spec)
		check.OptionalOneOf(at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed)
	}
	podspec.ValidateTemplate(at.Child("template"), &spec.Template)
	switch at, policy := at.Child("template", "spec", "restartPolicy"), spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways: // the default, so the user likely left it out
		at.Required(`valid values: "OnFailure", "Never"`)
	case check.OneOf(at, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever) && spec.PodFailurePolicy != nil && policy != corev1.RestartPolicyNever:
		at.Invalid(policy, `only "Never" is supported when podFailurePolicy is specified`)
	}
}

func validateCompletionMode(at check.At, spec *batchv1.JobSpec) {
	mode := ptr.Deref(spec.CompletionMode, batchv1.NonIndexedCompletion)
	check.OneOf(at.Child("completionMode"), mode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	if isIndexed(spec) {
		validateIndexed(at, spec)
		return
	}
	for _, name := range check.SetFields(spec) {
		perIndex := name == "backoffLimitPerIndex" || name == "maxFailedIndexes"
		if name == "successPolicy" || perIndex && mode == batchv1.NonIndexedCompletion {
			at.Child(name).Invalid(check.Field(spec, name), "requires indexed completion mode")
		}
	}
}

func validateIndexed(at check.At, spec *batchv1.JobSpec) {
	atMost := func(name string, n *int32, limit int32, when string) {
		if n != nil && *n > limit {
			at.Child(name).Invalidf(*n, "must be less than or equal to %d when %s", limit, when)
		}
	}
	atMost("parallelism", spec.Parallelism, maxIndexes, "completion mode is Indexed")
	if spec.SuccessPolicy != nil {
		validateSuccessPolicy(at.Child("successPolicy", "rules"), spec.SuccessPolicy.Rules, ptr.Deref(spec.Completions, 0))
	}
	if spec.Completions == nil {
		at.Child("completions").Required("when completion mode is Indexed")
		return
	}
	if spec.MaxFailedIndexes != nil && *spec.MaxFailedIndexes > *spec.Completions {
		at.Child("maxFailedIndexes").Invalid(*spec.MaxFailedIndexes, "must be less than or equal to completions")
	}
	atMost("maxFailedIndexes", spec.MaxFailedIndexes, maxIndexes, "completion mode is Indexed")
	if *spec.Completions > maxIndexes && spec.BackoffLimitPerIndex != nil {
		const when = "completions are above 100000 and used with backoff limit per index"
		if spec.MaxFailedIndexes == nil {
			at.Child("maxFailedIndexes").Required("must be specified when completions is above 100000")
		}
		atMost("parallelism", spec.Parallelism, maxFailedWhenLarge, when)
		atMost("maxFailedIndexes", spec.MaxFailedIndexes, maxFailedWhenLarge, when)
	}
}

func validateJobUpdate(at check.At, j, old *batchv1.Job) {
	validateGeneratedSelector(at, j, metav1.HasLabel(old.Spec.Template.ObjectMeta, batchv1.ControllerUidLabel))
	at, spec, was := at.Child("spec"), &j.Spec, &old.Spec
	at.KeepFields(spec, was, "selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy", "successPolicy")
	if !isIndexed(spec) {
		at.KeepFields(spec, was, "completions")
	} else if spec.Completions != nil && !check.Same(spec.Completions, was.Completions) && *spec.Completions != *spec.Parallelism {
		at.Child("completions").Invalid(spec.Completions, "can only be modified in tandem with spec.parallelism")
	}
	allowed := was.Template
	if *was.Suspend && old.Status.StartTime == nil {
		allowed = replaced(allowed, &spec.Template)
	}
	at.Child("template").Immutable(spec.Template, allowed)
}

// replaced is a template with the parts that may change while its Job has never run, which say where its pods go.
func replaced(t corev1.PodTemplateSpec, from *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	t.Labels, t.Annotations = from.Labels, from.Annotations
	t.Spec.NodeSelector, t.Spec.Tolerations, t.Spec.SchedulingGates = from.Spec.NodeSelector, from.Spec.Tolerations, from.Spec.SchedulingGates
	affinity := ptr.Deref(t.Spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = ptr.Deref(from.Spec.Affinity, corev1.Affinity{}).NodeAffinity
	t.Spec.Affinity = &affinity
	if from.Spec.Affinity == nil && affinity == (corev1.Affinity{}) {
		t.Spec.Affinity = nil
	}
	return t
}
