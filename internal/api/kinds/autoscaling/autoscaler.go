// Package autoscaling declares the kinds of the autoscaling API group.
package autoscaling

import (
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{&kind.Of[*autoscaler]{
		Version:    autoscalingv2.SchemeGroupVersion,
		Resource:   "horizontalpodautoscalers",
		ShortNames: []string{"hpa"},
		Categories: []string{"all"},
		Default:    defaultAutoscaler,
		Disabled:   []string{"spec.behavior.scaleUp.tolerance", "spec.behavior.scaleDown.tolerance", "status.conditions.observedGeneration"},
		Validate:   validateAutoscaler,
		Columns: []table.Column{
			table.Name, table.Text("Reference"), table.Text("Targets"), table.Text("MinPods"), table.Text("MaxPods"),
			table.Text("Replicas"), table.Age,
		},
		Row: func(a *autoscaler) []any {
			return []any{
				a.Name, a.Spec.ScaleTargetRef.Kind + "/" + a.Spec.ScaleTargetRef.Name, targetsCell(a),
				table.Optional(a.Spec.MinReplicas, table.Unset), a.Spec.MaxReplicas, a.Status.CurrentReplicas, a.CreationTimestamp,
			}
		},
		Status: &kind.Status[*autoscaler]{Validate: func(at check.At, a, _ *autoscaler) {
			at.Child("status").Counts(map[string]int32{"currentReplicas": a.Status.CurrentReplicas, "desiredReplicas": a.Status.DesiredReplicas})
		}},
		Alias: &kind.Alias[*autoscaler]{Version: autoscalingv1.SchemeGroupVersion, Install: installV1},
	}}
}

const defaultCPUUtilization = 80

func defaultAutoscaler(a *autoscaler) {
	kind.FillPointer(&a.Spec.MinReplicas, 1)
	if len(a.Spec.Metrics) == 0 {
		a.Spec.Metrics = []autoscalingv2.MetricSpec{cpuMetric(defaultCPUUtilization)}
	}
	behavior := a.Spec.Behavior
	if behavior == nil {
		return
	}
	double := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	defaultRules(&behavior.ScaleUp, autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}, double)
	defaultRules(&behavior.ScaleDown, double)
	kind.FillPointer(&behavior.ScaleUp.StabilizationWindowSeconds, 0)
}

func defaultRules(rules **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	kind.FillPointer(rules, autoscalingv2.HPAScalingRules{})
	kind.FillPointer(&(*rules).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}

func cpuMetric(utilization int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
		Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &utilization},
	}}
}

func targetsCell(a *autoscaler) string {
	const shown = 2
	var cells []string
	for i, metric := range a.Spec.Metrics {
		if i == shown {
			return fmt.Sprintf("%s + %d more...", strings.Join(cells, ", "), len(a.Spec.Metrics)-shown)
		}
		var now autoscalingv2.MetricValueStatus
		if i < len(a.Status.CurrentMetrics) && a.Status.CurrentMetrics[i].Type == metric.Type {
			now = currentValue(a.Status.CurrentMetrics[i])
		}
		cells = append(cells, targetCell(metric, now))
	}
	return strings.Join(cells, ", ")
}

func currentValue(s autoscalingv2.MetricStatus) autoscalingv2.MetricValueStatus {
	switch {
	case s.Resource != nil:
		return s.Resource.Current
	case s.ContainerResource != nil:
		return s.ContainerResource.Current
	case s.Pods != nil:
		return s.Pods.Current
	case s.Object != nil:
		return s.Object.Current
	case s.External != nil:
		return s.External.Current
	}
	return autoscalingv2.MetricValueStatus{}
}

func targetCell(m autoscalingv2.MetricSpec, now autoscalingv2.MetricValueStatus) string {
	switch {
	case m.Resource != nil:
		return resourceCell(m.Resource.Name, m.Resource.Target, now)
	case m.ContainerResource != nil:
		return resourceCell(m.ContainerResource.Name, m.ContainerResource.Target, now)
	case m.Pods != nil:
		return ratio(now.AverageValue, m.Pods.Target.AverageValue)
	case m.Object != nil:
		return valueCell(m.Object.Target, now)
	case m.External != nil:
		return valueCell(m.External.Target, now)
	}
	return "<unknown type>"
}

func resourceCell(name corev1.ResourceName, target autoscalingv2.MetricTarget, now autoscalingv2.MetricValueStatus) string {
	if target.AverageValue != nil {
		return fmt.Sprintf("%s: %s", name, ratio(now.AverageValue, target.AverageValue))
	}
	percent := func(n *int32, absent string) string {
		if n == nil {
			return absent
		}
		return fmt.Sprintf("%d%%", *n)
	}
	return fmt.Sprintf("%s: %s/%s", name, percent(now.AverageUtilization, table.Unknown), percent(target.AverageUtilization, "<auto>"))
}

func valueCell(target autoscalingv2.MetricTarget, now autoscalingv2.MetricValueStatus) string {
	if target.AverageValue != nil {
		return ratio(now.AverageValue, target.AverageValue) + " (avg)"
	}
	return ratio(now.Value, target.Value)
}

func ratio(now, target *resource.Quantity) string {
	if now == nil {
		return table.Unknown + "/" + target.String()
	}
	return now.String() + "/" + target.String()
}
