package autoscaler

import (
	"errors"
	"fmt"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/internal/podstatus"
)

// defaultTolerance is how far a metric may be from its target, as a share of it, with no change of size.
const defaultTolerance = 0.1

// Reading is what a metrics API said about one metric. Values are in thousandths.
type Reading struct {
	// Pods is for Resource, ContainerResource and Pods metrics, by pod name.
	Pods map[string]PodReading
	// Total is for Object and External metrics.
	Total int64
	Err   error
}

// PodReading is one pod's value, measured over the Window that ended At.
type PodReading struct {
	Value  int64
	At     time.Time
	Window time.Duration
}

// Proposal is the size that one metric asks for.
type Proposal struct {
	// Metric names it as conditions and events do.
	Metric   string
	Replicas int32
	Status   autoscalingv2.MetricStatus
	Working  Working
	// Failure, if set, is why the metric asks for nothing.
	Failure *Finding

	// kind names the metric in the summary of failures.
	kind string
}

// Working is the sum behind a proposal: Pods times Ratio, rounded up, unless it is set aside.
type Working struct {
	Pods  int
	Ratio float64
	// Missing and Unready count the pods without a reading that can be trusted.
	Missing, Unready int
	// Tolerated sets it aside because Ratio is near 1, and Reversed because the values assumed for those pods turn it round.
	Tolerated, Reversed bool
}

// outcome is a size, and the value that led to it.
type outcome struct {
	replicas int32
	current  autoscalingv2.MetricValueStatus
	working  Working
}

var (
	errNoPods   = errors.New("no pods returned by selector while calculating replica count")
	errNoTarget = errors.New("neither a value target nor an average value target was set")
)

func (s State) propose(metric autoscalingv2.MetricSpec, r Reading) Proposal {
	p := Proposal{Status: autoscalingv2.MetricStatus{Type: metric.Type}}
	var o outcome
	var err error
	var reason Reason
	switch {
	case metric.Type == autoscalingv2.ResourceMetricSourceType && metric.Resource != nil:
		m := metric.Resource
		p.kind, reason = fmt.Sprintf("%s resource metric", m.Name), FailedGetResourceMetric
		p.Metric, o, err = s.forResource(m.Name, "", m.Target, r)
		p.Status.Resource = &autoscalingv2.ResourceMetricStatus{Name: m.Name, Current: o.current}
	case metric.Type == autoscalingv2.ContainerResourceMetricSourceType && metric.ContainerResource != nil:
		m := metric.ContainerResource
		p.kind, reason = m.Container+" container metric", FailedGetContainerResourceMetric
		p.Metric, o, err = s.forResource(m.Name, m.Container, m.Target, r)
		p.Status.ContainerResource = &autoscalingv2.ContainerResourceMetricStatus{Name: m.Name, Container: m.Container, Current: o.current}
	case metric.Type == autoscalingv2.PodsMetricSourceType && metric.Pods != nil:
		m := metric.Pods
		p.kind, p.Metric, reason = "pods metric", "pods metric "+m.Metric.Name, FailedGetPodsMetric
		o, err = s.forAverage("", m.Target.AverageValue, r)
		p.Status.Pods = &autoscalingv2.PodsMetricStatus{Metric: m.Metric, Current: o.current}
	case metric.Type == autoscalingv2.ObjectMetricSourceType && metric.Object != nil:
		m := metric.Object
		p.kind, reason = "object metric", FailedGetObjectMetric
		p.Metric, o, err = s.forObject(m, r)
		p.Status.Object = &autoscalingv2.ObjectMetricStatus{Metric: m.Metric, DescribedObject: m.DescribedObject, Current: o.current}
	case metric.Type == autoscalingv2.ExternalMetricSourceType && metric.External != nil:
		m := metric.External
		p.kind, p.Metric, reason = m.Metric.Name+" external metric", externalName(m.Metric), FailedGetExternalMetric
		o, err = s.forExternal(m, r)
		p.Status.External = &autoscalingv2.ExternalMetricStatus{Metric: m.Metric, Current: o.current}
	default:
		p.kind, reason, err = "metric", InvalidMetricSourceType, fmt.Errorf("unknown metric source type %q", metric.Type)
	}
	if p.Replicas, p.Working = o.replicas, o.working; err != nil {
		p.Status, p.Failure = autoscalingv2.MetricStatus{}, &Finding{reason, err.Error()}
	}
	return p
}

func (s State) forResource(name corev1.ResourceName, container string, target autoscalingv2.MetricTarget, r Reading) (metric string, o outcome, err error) {
	metric = fmt.Sprintf("%s resource", name)
	switch {
	case target.AverageValue != nil:
		o, err = s.forAverage(name, target.AverageValue, r)
		return metric, o, failedTo(err, "get %s usage", name)
	case target.AverageUtilization != nil:
		o, err = s.forUtilization(name, container, *target.AverageUtilization, r)
		if container != "" {
			metric = fmt.Sprintf("%s container resource", name)
		}
		return metric + " utilization (percentage of request)", o, failedTo(err, "get %s utilization", name)
	}
	return "", o, errors.New("invalid resource metric source: neither an average utilization target nor an average value (usage) target was set")
}

func (s State) forObject(m *autoscalingv2.ObjectMetricSource, r Reading) (metric string, o outcome, err error) {
	switch {
	case m.Target.Type == autoscalingv2.ValueMetricType && m.Target.Value != nil:
		o, err = s.forTotal(m.Target.Value, r)
		return m.DescribedObject.Kind + " metric " + m.Metric.Name, o, err
	case m.Target.Type == autoscalingv2.AverageValueMetricType && m.Target.AverageValue != nil:
		o, err = s.forShare(m.Target.AverageValue, r)
		return externalName(m.Metric), o, failedTo(err, "get %s object metric", m.Metric.Name)
	}
	return "", o, fmt.Errorf("invalid object metric source: %w", errNoTarget)
}

func (s State) forExternal(m *autoscalingv2.ExternalMetricSource, r Reading) (o outcome, err error) {
	switch {
	case m.Target.AverageValue != nil:
		o, err = s.forShare(m.Target.AverageValue, r)
		return o, failedTo(err, "get %s external metric", m.Metric.Name)
	case m.Target.Value != nil:
		o, err = s.forTotal(m.Target.Value, r)
		return o, failedTo(err, "get external metric %s", m.Metric.Name)
	}
	return o, fmt.Errorf("invalid external metric source: %w", errNoTarget)
}

func externalName(id autoscalingv2.MetricIdentifier) string {
	return fmt.Sprintf("external metric %s(%+v)", id.Name, id.Selector)
}

func failedTo(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("failed to %s: %w", fmt.Sprintf(format, args...), err)
}

// forTotal grows the ready pods by the ratio of one value to its target.
func (s State) forTotal(target *resource.Quantity, r Reading) (outcome, error) {
	o := outcome{replicas: s.current(), current: autoscalingv2.MetricValueStatus{Value: quantity(r.Total, "")}}
	ratio := float64(r.Total) / float64(target.MilliValue())
	o.working = Working{Pods: max(int(s.current()), 1), Ratio: ratio}
	switch {
	case r.Err != nil:
		return o, r.Err
	case s.current() == 0:
		o.replicas = roundUp(ratio)
	case s.tolerates(ratio):
		o.working.Tolerated = true
	case len(s.Pods) == 0:
		return o, fmt.Errorf("unable to calculate ready pods: %w", errNoPods)
	default:
		ready := 0
		for _, pod := range s.Pods {
			if pod.Status.Phase == corev1.PodRunning && podstatus.Ready(pod) {
				ready++
			}
		}
		o.replicas, o.working.Pods = roundUp(ratio*float64(ready)), ready
	}
	return o, nil
}

// forShare finds how many pods can share one value, each taking the target.
func (s State) forShare(target *resource.Quantity, r Reading) (outcome, error) {
	pods, needed := s.Scale.Status.Replicas, float64(r.Total)/float64(target.MilliValue())
	each := int64(math.Ceil(float64(r.Total) / float64(max(pods, 1))))
	o := outcome{replicas: pods, current: autoscalingv2.MetricValueStatus{AverageValue: quantity(each, "")}}
	o.working = Working{Pods: int(max(pods, 1)), Ratio: needed / float64(max(pods, 1))}
	if o.working.Tolerated = pods > 0 && s.tolerates(o.working.Ratio); !o.working.Tolerated {
		o.replicas = roundUp(needed)
	}
	return o, r.Err
}

func (s State) tolerates(ratio float64) bool {
	tolerance := func(rules *autoscalingv2.HPAScalingRules) float64 {
		if rules == nil || rules.Tolerance == nil {
			return defaultTolerance
		}
		return rules.Tolerance.AsApproximateFloat64()
	}
	up, down := s.rules()
	return 1-tolerance(down) <= ratio && ratio <= 1+tolerance(up)
}

func roundUp(replicas float64) int32 { return int32(min(max(math.Ceil(replicas), 0), math.MaxInt32)) }

func quantity(milli int64, name corev1.ResourceName) *resource.Quantity {
	if name == corev1.ResourceMemory {
		return resource.NewMilliQuantity(milli, resource.BinarySI)
	}
	return resource.NewMilliQuantity(milli, resource.DecimalSI)
}
