package autoscaling

import (
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func validateAutoscaler(at check.At, a *autoscaler) {
	at, spec := at.Child("spec"), &a.Spec
	check.AtLeast(at.Child("minReplicas"), spec.MinReplicas, 1, "must be greater than or equal to 1")
	check.AtLeast(at.Child("maxReplicas"), &spec.MaxReplicas, 1, "must be greater than 0")
	check.AtLeast(at.Child("maxReplicas"), &spec.MaxReplicas, *spec.MinReplicas, "must be greater than or equal to `minReplicas`")
	target := spec.ScaleTargetRef
	if version, ok := validateReference(at.Child("scaleTargetRef"), target); ok && version.Group == "" && target.Kind != "ReplicationController" {
		at.Child("scaleTargetRef", "apiVersion").Invalid(target.APIVersion, "apiVersion must specify API group")
	}
	podless := false
	for i := range spec.Metrics {
		m := &spec.Metrics[i]
		validateMetric(at.Child("metrics").Index(i), m)
		podless = podless || m.Type == autoscalingv2.ObjectMetricSourceType || m.Type == autoscalingv2.ExternalMetricSourceType
	}
	if *spec.MinReplicas == 0 && !podless {
		at.Child("metrics").Forbidden("must specify at least one Object or External metric to support scaling to zero replicas")
	}
	if b := spec.Behavior; b != nil {
		validateRules(at.Child("behavior", "scaleUp"), b.ScaleUp)
		validateRules(at.Child("behavior", "scaleDown"), b.ScaleDown)
	}
}

// validateReference returns the reference's version, unless that cannot be read.
func validateReference(at check.At, ref autoscalingv2.CrossVersionObjectReference) (schema.GroupVersion, bool) {
	at.Child("kind").Needs(ref.Kind, check.PathSegment)
	at.Child("name").Needs(ref.Name, check.PathSegment)
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	if err != nil {
		at.Child("apiVersion").Invalid(ref.APIVersion, err.Error())
	}
	return version, err == nil
}

func validateMetric(at check.At, m *autoscalingv2.MetricSpec) {
	at.Child("type").NotEmpty(len(m.Type), "must specify a metric source type")
	wanted := ""
	if check.OneOf(at.Child("type"), m.Type, "ContainerResource", "External", "Object", "Pods", "Resource") {
		wanted = strings.ToLower(string(m.Type[:1])) + string(m.Type[1:])
	}
	present := slices.DeleteFunc(check.SetFields(m), func(name string) bool { return name == "type" })
	if wanted != "" && !slices.Contains(present, wanted) {
		at.Child(wanted).Required("must populate information for the given metric source")
	}
	for _, name := range present {
		if len(present) > 1 && name != wanted {
			at.Child(name).Forbidden("must populate the given metric source only")
		}
	}
	switch {
	case m.Object != nil:
		validateReference(at.Child("object", "describedObject"), m.Object.DescribedObject)
		validateNamedMetric(at.Child("object"), m.Object.Metric, m.Object.Target)
		if t := m.Object.Target; t.Value == nil && t.AverageValue == nil {
			at.Child("object", "target", "averageValue").Required("must set either a target value or averageValue")
		}
	case m.External != nil:
		validateExternal(at.Child("external"), m.External)
	case m.Pods != nil:
		validateNamedMetric(at.Child("pods"), m.Pods.Metric, m.Pods.Target)
		if m.Pods.Target.AverageValue == nil {
			at.Child("pods", "target", "averageValue").Required("must specify a positive target averageValue")
		}
	case m.Resource != nil:
		validateResourceMetric(at.Child("resource"), m.Resource.Name, m.Resource.Target)
	case m.ContainerResource != nil:
		validateContainerMetric(at.Child("containerResource"), m.ContainerResource)
	}
}

func validateExternal(at check.At, s *autoscalingv2.ExternalMetricSource) {
	validateNamedMetric(at, s.Metric, s.Target)
	switch check.Count(s.Target.Value != nil, s.Target.AverageValue != nil) {
	case 0:
		at.Child("target", "averageValue").Required("must set either a target value for metric or a per-pod target")
	case 2:
		at.Child("target", "value").Forbidden("may not set both a target value for metric and a per-pod target")
	}
}

func validateContainerMetric(at check.At, s *autoscalingv2.ContainerResourceMetricSource) {
	validateResourceMetric(at, s.Name, s.Target)
	if s.Name != "" {
		podspec.ValidateContainerResourceName(at.Child("name"), s.Name)
	}
	if at.Child("container").NotEmpty(len(s.Container), "must specify a container") {
		at.Child("container").Is(s.Container, check.Label)
	}
}

func validateResourceMetric(at check.At, name corev1.ResourceName, t autoscalingv2.MetricTarget) {
	at.Child("name").NotEmpty(len(name), "must specify a resource name")
	validateTarget(at.Child("target"), t)
	switch check.Count(t.AverageUtilization != nil, t.AverageValue != nil) {
	case 0:
		at.Child("target", "averageUtilization").Required("must set either a target raw value or a target utilization")
	case 2:
		at.Child("target", "averageValue").Forbidden("may not set both a target raw value and a target utilization")
	}
}

func validateNamedMetric(at check.At, id autoscalingv2.MetricIdentifier, t autoscalingv2.MetricTarget) {
	if name := at.Child("metric", "name"); name.NotEmpty(len(id.Name), "must specify a metric name") {
		name.Is(id.Name, check.PathSegment)
	}
	validateTarget(at.Child("target"), t)
}

func validateTarget(at check.At, t autoscalingv2.MetricTarget) {
	at.Child("type").NotEmpty(len(t.Type), "must specify a metric target type")
	if !slices.Contains([]autoscalingv2.MetricTargetType{"Utilization", "Value", "AverageValue"}, t.Type) {
		at.Child("type").Invalid(t.Type, "must be either Utilization, Value, or AverageValue")
	}
	if t.Value != nil && t.Value.Sign() <= 0 {
		at.Child("value").Invalid(t.Value, "must be positive")
	}
	if t.AverageValue != nil && t.AverageValue.Sign() <= 0 {
		at.Child("averageValue").Invalid(t.AverageValue, "must be positive")
	}
	check.AtLeast(at.Child("averageUtilization"), t.AverageUtilization, 1, "must be greater than 0")
}

func validateRules(at check.At, r *autoscalingv2.HPAScalingRules) {
	const positive = "must be greater than zero"
	check.AtLeast(at.Child("stabilizationWindowSeconds"), r.StabilizationWindowSeconds, 0, "must be greater than or equal to zero")
	check.AtMost(at.Child("stabilizationWindowSeconds"), r.StabilizationWindowSeconds, 3600)
	check.OptionalOneOf(at.Child("selectPolicy"), r.SelectPolicy, "Disabled", "Max", "Min")
	at.Child("policies").NotEmpty(len(r.Policies), "must specify at least one Policy")
	for i, policy := range r.Policies {
		at := at.Child("policies").Index(i)
		check.OneOf(at.Child("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		check.AtLeast(at.Child("value"), &policy.Value, 1, positive)
		check.AtLeast(at.Child("periodSeconds"), &policy.PeriodSeconds, 1, positive)
		check.AtMost(at.Child("periodSeconds"), &policy.PeriodSeconds, 1800)
	}
}
