package batch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

const maxPolicyRules = 20

func validateFailurePolicy(at check.At, spec *batchv1.JobSpec) {
	at.MaxItems(len(spec.PodFailurePolicy.Rules), maxPolicyRules)
	for i, rule := range spec.PodFailurePolicy.Rules {
		at := at.Index(i)
		if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
			at.Child("action").Invalid(rule.Action, "requires the backoffLimitPerIndex to be set")
		}
		needsOneOf(at.Child("action"), rule.Action, "Count", "FailIndex", "FailJob", "Ignore")
		if rule.OnExitCodes != nil {
			validateExitCodes(at.Child("onExitCodes"), rule.OnExitCodes, &spec.Template.Spec)
		}
		at.Child("onPodConditions").MaxItems(len(rule.OnPodConditions), maxPolicyRules)
		for j, pattern := range rule.OnPodConditions {
			at := at.Child("onPodConditions").Index(j)
			at.Child("type").Is(string(pattern.Type), check.Qualified)
			needsOneOf(at.Child("status"), pattern.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
		switch check.Count(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) {
		case 0:
			at.Invalid(field.OmitValueType{}, "specifying one of OnExitCodes and OnPodConditions is required")
		case 2:
			at.Invalid(field.OmitValueType{}, "specifying both OnExitCodes and OnPodConditions is not supported")
		}
	}
}

// needsOneOf lists the choices even when the value is missing.
func needsOneOf[S ~string](at check.At, value S, supported ...S) {
	if at.NotEmpty(len(value), fmt.Sprintf("valid values: %q", supported)) {
		check.OneOf(at, value, supported...)
	}
}

func validateExitCodes(at check.At, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *corev1.PodSpec) {
	needsOneOf(at.Child("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil &&
		!slices.ContainsFunc(slices.Concat(pod.Containers, pod.InitContainers), func(c corev1.Container) bool { return c.Name == *name }) {
		at.Child("containerName").Invalid(*name, "must be one of the container or initContainer names in the pod template")
	}
	at, seen := at.Child("values"), check.Seen[int32]{}
	if len(codes.Values) == 0 {
		at.Invalid(codes.Values, "at least one value is required")
	}
	at.MaxItems(len(codes.Values), 255)
	for i, code := range codes.Values {
		if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
			at.Index(i).Invalid(code, "must not be 0 for the In operator")
		}
		seen.Unique(at.Index(i), code)
	}
	if !slices.IsSorted(codes.Values) {
		at.Invalid(codes.Values, "must be ordered")
	}
}

func validateSuccessPolicy(at check.At, rules []batchv1.SuccessPolicyRule, completions int32) {
	at.NotEmpty(len(rules), "at least one rules must be specified when the successPolicy is specified")
	at.MaxItems(len(rules), maxPolicyRules)
	for i, rule := range rules {
		at := at.Index(i)
		at.NotEmpty(len(check.SetFields(&rule)), "at least one of succeededCount or succeededIndexes must be specified")
		named := completions
		if indexes := rule.SucceededIndexes; indexes != nil {
			at.Child("succeededIndexes").MaxBytes(len(*indexes), 64<<10)
			ranges, err := parseIndexes(*indexes, completions)
			if err != nil {
				at.Child("succeededIndexes").Invalidf(*indexes, "error parsing succeededIndexes: %v", err)
			}
			named = countIndexes(ranges)
		}
		check.NonNegative(at.Child("succeededCount"), rule.SucceededCount)
		switch count := rule.SucceededCount; {
		case count == nil:
		case *count > completions:
			at.Child("succeededCount").Invalidf(*count, "must be less than or equal to %d (the number of specified completions)", completions)
		case *count > named:
			at.Child("succeededCount").Invalidf(*count, "must be less than or equal to %d (the number of indexes in the specified succeededIndexes field)", named)
		}
	}
}

// indexRange is a run of indexes, both ends included.
type indexRange struct{ first, last int }

// parseIndexes reads a list such as "1,3-5", whose numbers must rise and stay below completions.
func parseIndexes(text string, completions int32) ([]indexRange, error) {
	if text == "" {
		return nil, nil
	}
	var ranges []indexRange
	previous := -1
	for fragment := range strings.SplitSeq(text, ",") {
		ends := strings.Split(fragment, "-")
		if len(ends) > 2 {
			return nil, fmt.Errorf("the fragment %q violates the requirement that an index interval can have at most two parts separated by '-'", fragment)
		}
		var r indexRange
		for i, end := range ends {
			n, err := strconv.Atoi(end)
			switch {
			case err != nil:
				return nil, fmt.Errorf("cannot convert string to integer for index: %q", end)
			case n >= int(completions):
				return nil, fmt.Errorf("too large index: %q", end)
			case n <= previous:
				return nil, fmt.Errorf("non-increasing order, previous: %d, current: %d", previous, n)
			case i == 0:
				r.first = n
			}
			r.last, previous = n, n
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}

func countIndexes(ranges []indexRange) (count int32) {
	for _, r := range ranges {
		count += int32(r.last - r.first + 1)
	}
	return count
}
