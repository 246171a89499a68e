package autoscaler

import (
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Load is a metric's value beside its target, for people to read.
type Load struct {
	Metric  string `json:"metric"`
	Current string `json:"current"`
	Target  string `json:"target"`
	// Ratio is 1 on target.
	Ratio float64 `json:"ratio"`
}

// LoadOf returns false for a metric that has no value, or whose status is that of an earlier spec.
func LoadOf(spec autoscalingv2.MetricSpec, status autoscalingv2.MetricStatus) (Load, bool) {
	switch {
	case spec.Resource != nil && status.Resource != nil:
		return load(string(spec.Resource.Name), status.Resource.Current, spec.Resource.Target)
	case spec.ContainerResource != nil && status.ContainerResource != nil:
		m := spec.ContainerResource
		return load(fmt.Sprintf("%s of container %s", m.Name, m.Container), status.ContainerResource.Current, m.Target)
	case spec.Pods != nil && status.Pods != nil:
		return load(spec.Pods.Metric.Name, status.Pods.Current, spec.Pods.Target)
	case spec.Object != nil && status.Object != nil:
		return load(spec.Object.Metric.Name, status.Object.Current, spec.Object.Target)
	case spec.External != nil && status.External != nil:
		return load(spec.External.Metric.Name, status.External.Current, spec.External.Target)
	}
	return Load{}, false
}

func load(metric string, current autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget) (Load, bool) {
	quantities := func(is, wanted *resource.Quantity, unit string) (Load, bool) {
		return Load{metric, is.String() + unit, wanted.String() + unit, is.AsApproximateFloat64() / wanted.AsApproximateFloat64()}, wanted.Sign() > 0
	}
	switch {
	case target.AverageValue != nil && current.AverageValue != nil:
		return quantities(current.AverageValue, target.AverageValue, " a pod")
	case target.Value != nil && current.Value != nil:
		return quantities(current.Value, target.Value, "")
	case target.AverageUtilization != nil && current.AverageUtilization != nil:
		is, wanted := *current.AverageUtilization, *target.AverageUtilization
		return Load{metric, fmt.Sprintf("%d%%", is), fmt.Sprintf("%d%%", wanted), float64(is) / float64(wanted)}, wanted > 0
	}
	return Load{}, false
}
