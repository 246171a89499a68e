package podspec

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validatePlacement(at check.At, spec *corev1.PodSpec) {
	at.Child("nodeSelector").Labels(spec.NodeSelector)
	at.Child("nodeName").May(spec.NodeName, check.Subdomain)
	if a := spec.Affinity; a != nil {
		validateNodeAffinity(at.Child("affinity", "nodeAffinity"), a.NodeAffinity)
		validatePodAffinity(at.Child("affinity", "podAffinity"), a.PodAffinity)
		validatePodAffinity(at.Child("affinity", "podAntiAffinity"), (*corev1.PodAffinity)(a.PodAntiAffinity))
	}
	gates := check.Seen[string]{}
	for i, gate := range spec.SchedulingGates {
		at.Child("schedulingGates").Index(i).Is(gate.Name, check.Qualified)
		gates.Unique(at.Child("schedulingGates").Index(i), gate.Name)
	}
	for i, spread := range spec.TopologySpreadConstraints {
		validateSpread(at.Child("topologySpreadConstraints").Index(i), spread, spec.TopologySpreadConstraints[i+1:])
	}
	ValidateTolerations(at.Child("tolerations"), spec.Tolerations)
	at.Child("priorityClassName").May(spec.PriorityClassName, check.Subdomain)
	if policy := spec.PreemptionPolicy; policy != nil {
		check.NeedsOneOf(at.Child("preemptionPolicy"), *policy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
}

func validateNodeAffinity(at check.At, a *corev1.NodeAffinity) {
	if a == nil {
		return
	}
	if selector := a.RequiredDuringSchedulingIgnoredDuringExecution; selector != nil {
		ValidateNodeSelector(at.Child(required), selector)
	}
	for i, term := range a.PreferredDuringSchedulingIgnoredDuringExecution {
		at := at.Child(preferred).Index(i)
		validateWeight(at, term.Weight)
		validateNodeTerm(at.Child("preference"), term.Preference)
	}
}

func validateWeight(at check.At, weight int32) {
	if weight < 1 || weight > 100 {
		at.Child("weight").Invalid(weight, "must be in the range 1-100")
	}
}

// ValidateNodeSelector checks a selector that nodes must match.
func ValidateNodeSelector(at check.At, selector *corev1.NodeSelector) {
	at = at.Child("nodeSelectorTerms")
	at.NotEmpty(len(selector.NodeSelectorTerms), "must have at least one node selector term")
	for i, term := range selector.NodeSelectorTerms {
		validateNodeTerm(at.Index(i), term)
		for j, r := range term.MatchExpressions {
			at.Index(i).Child("matchExpressions").Index(j).Child("values").Each(r.Values, check.LabelValue)
		}
	}
}

func validateNodeTerm(at check.At, term corev1.NodeSelectorTerm) {
	for i, r := range term.MatchExpressions {
		validateNodeRequirement(at.Child("matchExpressions").Index(i), r)
	}
	for i, r := range term.MatchFields {
		at := at.Child("matchFields").Index(i)
		if r.Operator != corev1.NodeSelectorOpIn && r.Operator != corev1.NodeSelectorOpNotIn {
			at.Child("operator").Invalid(r.Operator, "not a valid selector operator")
		} else if len(r.Values) != 1 {
			at.Child("values").Required("must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
		}
		if r.Key == metav1.ObjectNameField {
			at.Child("values").Each(r.Values, check.Subdomain)
		} else {
			at.Child("key").Invalid(r.Key, "not a valid field selector key")
		}
	}
}

func validateNodeRequirement(at check.At, r corev1.NodeSelectorRequirement) {
	switch values := at.Child("values"); r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		values.NotEmpty(len(r.Values), "must be specified when `operator` is 'In' or 'NotIn'")
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			values.Forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if len(r.Values) != 1 {
			values.Required("must be specified single value when `operator` is 'Lt' or 'Gt'")
		}
	default:
		at.Child("operator").Invalid(r.Operator, "not a valid selector operator")
	}
	at.Child("key").Is(r.Key, check.Qualified)
}

func validatePodAffinity(at check.At, a *corev1.PodAffinity) {
	if a == nil {
		return
	}
	for i, term := range a.RequiredDuringSchedulingIgnoredDuringExecution {
		validatePodTerm(at.Child(required).Index(i), term)
	}
	for i, term := range a.PreferredDuringSchedulingIgnoredDuringExecution {
		at := at.Child(preferred).Index(i)
		validateWeight(at, term.Weight)
		validatePodTerm(at.Child("podAffinityTerm"), term.PodAffinityTerm)
	}
}

func validatePodTerm(at check.At, term corev1.PodAffinityTerm) {
	at.Child("labelSelector").Selector(term.LabelSelector)
	at.Child("namespaceSelector").Selector(term.NamespaceSelector)
	for _, name := range term.Namespaces {
		at.Child("namespace").Is(name, check.Label)
	}
	validateLabelKeys(at, term.MatchLabelKeys, term.MismatchLabelKeys, term.LabelSelector)
	at.Child("topologyKey").NotEmpty(len(term.TopologyKey), "can not be empty")
	at.Child("topologyKey").Is(term.TopologyKey, check.Qualified)
}

func validateLabelKeys(at check.At, match, mismatch []string, selector *metav1.LabelSelector) {
	validateList := func(at check.At, keys []string) {
		if len(keys) > 0 && selector == nil {
			at.Forbidden("must not be specified when labelSelector is not set")
		} else {
			at.Each(keys, check.Qualified)
		}
	}
	validateList(at.Child("matchLabelKeys"), match)
	validateList(at.Child("mismatchLabelKeys"), mismatch)
	for i, key := range match {
		if slices.Contains(mismatch, key) {
			at.Child("matchLabelKeys").Index(i).Invalid(key, "exists in both matchLabelKeys and mismatchLabelKeys")
		}
		if selector != nil && !slices.Contains(match[i+1:], key) && selectsTwice(selector, key) {
			at.Index(i).Invalid(key, "exists in both matchLabelKeys and labelSelector")
		}
	}
}

// selectsTwice allows one mention of a key, because ResolveLabelKeys adds one.
func selectsTwice(selector *metav1.LabelSelector, key string) bool {
	_, plain := selector.MatchLabels[key]
	mentions := check.Count(plain)
	for _, r := range selector.MatchExpressions {
		mentions += check.Count(r.Key == key)
	}
	return mentions > 1
}

func validateSpread(at check.At, s corev1.TopologySpreadConstraint, later []corev1.TopologySpreadConstraint) {
	check.AtLeast(at.Child("maxSkew"), &s.MaxSkew, 1, "must be greater than zero")
	at.Child("topologyKey").NotEmpty(len(s.TopologyKey), "can not be empty")
	check.OneOf(at.Child("whenUnsatisfiable"), s.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
	if slices.ContainsFunc(later, func(o corev1.TopologySpreadConstraint) bool {
		return o.TopologyKey == s.TopologyKey && o.WhenUnsatisfiable == s.WhenUnsatisfiable
	}) {
		at.Child("{topologyKey, whenUnsatisfiable}").Duplicate(fmt.Sprintf("{%v, %v}", s.TopologyKey, s.WhenUnsatisfiable))
	}
	check.AtLeast(at.Child("minDomains"), s.MinDomains, 1, "must be greater than zero")
	if s.MinDomains != nil && s.WhenUnsatisfiable != corev1.DoNotSchedule {
		at.Child("minDomains").Invalidf(s.MinDomains, "can only use minDomains if whenUnsatisfiable=DoNotSchedule, not %s", s.WhenUnsatisfiable)
	}
	check.OptionalOneOf(at.Child("nodeAffinityPolicy"), s.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	check.OptionalOneOf(at.Child("nodeTaintsPolicy"), s.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	validateLabelKeys(at, s.MatchLabelKeys, nil, s.LabelSelector)
	at.Child("labelSelector").Selector(s.LabelSelector)
}

// ValidateTolerations checks a list of tolerations.
func ValidateTolerations(at check.At, tolerations []corev1.Toleration) {
	for i, t := range tolerations {
		at := at.Index(i)
		operator := at.Child("operator")
		at.Child("key").May(t.Key, check.Qualified)
		if t.Key == "" && t.Operator != corev1.TolerationOpExists {
			operator.Invalid(t.Operator, "operator must be Exists when `key` is empty, which means \"match all values and all keys\"")
		}
		if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
			at.Child("effect").Invalid(t.Effect, "effect must be 'NoExecute' when `tolerationSeconds` is set")
		}
		switch t.Operator {
		case "", corev1.TolerationOpEqual:
			operator.Is(t.Value, check.LabelValue)
		case corev1.TolerationOpExists:
			if t.Value != "" {
				operator.Invalid(t.Value, "value must be empty when `operator` is 'Exists'")
			}
		default:
			operator.NotSupported(t.Operator, "Equal", "Exists")
		}
		if t.Effect != "" {
			ValidateTaintEffect(at.Child("effect"), t.Effect)
		}
	}
}

// ValidateTaintEffect requires one of the three effects.
func ValidateTaintEffect(at check.At, effect corev1.TaintEffect) {
	check.NeedsOneOf(at, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}
