package autoscaling

import (
	"encoding/json"
	"errors"
	"maps"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Version 1 has fields for one CPU target only. The rest travels in these
// annotations, so that an old client's update loses nothing.
const (
	metricsAnnotation        = "autoscaling.alpha.kubernetes.io/metrics"
	currentMetricsAnnotation = "autoscaling.alpha.kubernetes.io/current-metrics"
	conditionsAnnotation     = "autoscaling.alpha.kubernetes.io/conditions"
	behaviorAnnotation       = "autoscaling.alpha.kubernetes.io/behavior"
)

func installV1(s *runtime.Scheme) error {
	v1List, v2List := &autoscalingv1.HorizontalPodAutoscalerList{}, &autoscalingv2.HorizontalPodAutoscalerList{}
	return errors.Join(kind.Convert(s, v1List, v2List, fromV1), kind.Convert(s, v2List, v1List, toV1))
}

func withoutCarried(in metav1.ObjectMeta) metav1.ObjectMeta {
	in.Annotations = maps.Clone(in.Annotations)
	for _, key := range []string{metricsAnnotation, currentMetricsAnnotation, conditionsAnnotation, behaviorAnnotation} {
		delete(in.Annotations, key)
	}
	return in
}

func toV1(a *autoscaler) *autoscalingv1.HorizontalPodAutoscaler {
	out := &autoscalingv1.HorizontalPodAutoscaler{
		ObjectMeta: withoutCarried(a.ObjectMeta),
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(a.Spec.ScaleTargetRef),
			MinReplicas:    a.Spec.MinReplicas, MaxReplicas: a.Spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: a.Status.ObservedGeneration, LastScaleTime: a.Status.LastScaleTime,
			CurrentReplicas: a.Status.CurrentReplicas, DesiredReplicas: a.Status.DesiredReplicas,
		},
	}
	var metrics []autoscalingv1.MetricSpec
	for _, m := range a.Spec.Metrics {
		if r := m.Resource; r != nil && r.Name == corev1.ResourceCPU && r.Target.AverageUtilization != nil {
			kind.Fill(&out.Spec.TargetCPUUtilizationPercentage, r.Target.AverageUtilization)
		} else {
			metrics = append(metrics, metricToV1(m))
		}
	}
	var current []autoscalingv1.MetricStatus
	for _, m := range a.Status.CurrentMetrics {
		if r := m.Resource; r != nil && r.Name == corev1.ResourceCPU && r.Current.AverageUtilization != nil {
			out.Status.CurrentCPUUtilizationPercentage = r.Current.AverageUtilization
		}
		current = append(current, statusToV1(m))
	}
	carry := func(key string, present bool, value any) {
		if text, err := json.Marshal(value); present && err == nil {
			metav1.SetMetaDataAnnotation(&out.ObjectMeta, key, string(text))
		}
	}
	carry(metricsAnnotation, len(metrics) > 0, metrics)
	carry(currentMetricsAnnotation, len(current) > 0, current)
	carry(conditionsAnnotation, len(a.Status.Conditions) > 0, a.Status.Conditions)
	carry(behaviorAnnotation, a.Spec.Behavior != nil, a.Spec.Behavior)
	return out
}

func fromV1(a *autoscalingv1.HorizontalPodAutoscaler) *autoscaler {
	out := &autoscaler{
		ObjectMeta: withoutCarried(a.ObjectMeta),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(a.Spec.ScaleTargetRef),
			MinReplicas:    a.Spec.MinReplicas, MaxReplicas: a.Spec.MaxReplicas,
			Behavior: carried[*autoscalingv2.HorizontalPodAutoscalerBehavior](a, behaviorAnnotation),
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: a.Status.ObservedGeneration, LastScaleTime: a.Status.LastScaleTime,
			CurrentReplicas: a.Status.CurrentReplicas, DesiredReplicas: a.Status.DesiredReplicas,
			Conditions: carried[[]autoscalingv2.HorizontalPodAutoscalerCondition](a, conditionsAnnotation),
		},
	}
	for _, m := range carried[[]autoscalingv1.MetricSpec](a, metricsAnnotation) {
		out.Spec.Metrics = append(out.Spec.Metrics, metricFromV1(m))
	}
	if target := a.Spec.TargetCPUUtilizationPercentage; target != nil {
		out.Spec.Metrics = append(out.Spec.Metrics, cpuMetric(*target))
	}
	for _, m := range carried[[]autoscalingv1.MetricStatus](a, currentMetricsAnnotation) {
		out.Status.CurrentMetrics = append(out.Status.CurrentMetrics, statusFromV1(m))
	}
	if now := a.Status.CurrentCPUUtilizationPercentage; now != nil && len(out.Status.CurrentMetrics) == 0 {
		out.Status.CurrentMetrics = []autoscalingv2.MetricStatus{{
			Type:     autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricStatus{Name: corev1.ResourceCPU, Current: autoscalingv2.MetricValueStatus{AverageUtilization: now}},
		}}
	}
	defaultAutoscaler(out)
	return out
}

// carried reads an annotation. As upstream, it takes one that is malformed to be absent.
func carried[V any](a *autoscalingv1.HorizontalPodAutoscaler, key string) V {
	var value, absent V
	if err := json.Unmarshal([]byte(a.Annotations[key]), &value); err != nil {
		return absent
	}
	return value
}
