package autoscaler

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/coracle/coracle/internal/podrefs"
)

// These describe how applications start, which a time scale does not hasten.
const (
	// cpuWarmUp is how long after its start a pod's CPU use may be that of starting.
	cpuWarmUp = 5 * time.Minute
	// firstReadiness is how soon after its start a change to unready counts as never having been ready.
	firstReadiness = 30 * time.Second
)

// census sorts the pods that count by how far their readings can be trusted.
type census struct {
	measured         map[*corev1.Pod]int64
	missing, unready []*corev1.Pod
}

func (s State) census(name corev1.ResourceName, r Reading) (census, error) {
	c := census{measured: map[*corev1.Pod]int64{}}
	for _, pod := range s.Pods {
		switch reading, found := r.Pods[pod.Name]; {
		case pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed:
		case pod.Status.Phase == corev1.PodPending, found && name == corev1.ResourceCPU && warmingUp(pod, reading, s.Now):
			c.unready = append(c.unready, pod)
		case !found:
			c.missing = append(c.missing, pod)
		default:
			c.measured[pod] = reading.Value
		}
	}
	switch {
	case r.Err != nil:
		return c, r.Err
	case len(s.Pods) == 0:
		return c, errNoPods
	case len(c.measured) == 0:
		return c, errors.New("did not receive metrics for targeted pods (pods might be unready)")
	}
	return c, nil
}

func warmingUp(pod *corev1.Pod, reading PodReading, now time.Time) bool {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	if i < 0 || pod.Status.StartTime == nil {
		return true
	}
	unready, changed := pod.Status.Conditions[i].Status == corev1.ConditionFalse, pod.Status.Conditions[i].LastTransitionTime
	if pod.Status.StartTime.Add(cpuWarmUp).After(now) {
		return unready || reading.At.Before(changed.Add(reading.Window))
	}
	return unready && pod.Status.StartTime.Add(firstReadiness).After(changed.Time)
}

func (c census) total() (sum int64) {
	for _, value := range c.measured {
		sum += value
	}
	return sum
}

func (c census) average() int64 { return c.total() / int64(len(c.measured)) }

func (s State) forAverage(name corev1.ResourceName, target *resource.Quantity, r Reading) (outcome, error) {
	if target == nil {
		return outcome{}, errNoTarget
	}
	c, err := s.census(name, r)
	if err != nil {
		return outcome{}, err
	}
	current := autoscalingv2.MetricValueStatus{AverageValue: quantity(c.average(), name)}
	ratio := func() float64 { return float64(c.average()) / float64(target.MilliValue()) }
	return s.size(c, current, ratio, func(*corev1.Pod) int64 { return target.MilliValue() }), nil
}

func (s State) forUtilization(name corev1.ResourceName, container string, target int32, r Reading) (outcome, error) {
	c, err := s.census(name, r)
	if err != nil {
		return outcome{}, err
	}
	requests := map[*corev1.Pod]int64{}
	for _, pod := range s.Pods {
		if requests[pod], err = request(pod, container, name); err != nil {
			return outcome{}, err
		}
	}
	requested := func() (sum int64) {
		for pod := range c.measured {
			sum += requests[pod]
		}
		return sum
	}
	if requested() == 0 {
		return outcome{}, errors.New("no metrics returned matched known pods")
	}
	// In floating point, because a hundred times a large fleet's memory in thousandths of a byte overflows.
	percent := func() int32 { return int32(min(float64(c.total())*100/float64(requested()), math.MaxInt32)) }
	current := autoscalingv2.MetricValueStatus{AverageUtilization: new(percent()), AverageValue: quantity(c.average(), name)}
	ratio := func() float64 { return float64(percent()) / float64(target) }
	return s.size(c, current, ratio, func(pod *corev1.Pod) int64 { return requests[pod] * int64(max(target, 100)) / 100 }), nil
}

// size multiplies the pods by ratio, which it asks again after adding to c.measured.
// Pods without a trusted reading are given whichever value argues against
// the change: busy before scaling down, and idle before scaling up.
func (s State) size(c census, current autoscalingv2.MetricValueStatus, ratio func() float64, busy func(*corev1.Pod) int64) outcome {
	first, trusted := ratio(), len(c.measured)
	if first < 1 {
		for _, pod := range c.missing {
			c.measured[pod] = busy(pod)
		}
	} else if first > 1 {
		for _, pod := range slices.Concat(c.missing, c.unready) {
			c.measured[pod] = 0
		}
	}
	second := ratio()
	replicas := roundUp(second * float64(len(c.measured)))
	reversed := first < 1 && (second > 1 || replicas > s.current()) || first > 1 && (second < 1 || replicas < s.current())
	w := Working{
		Pods: len(c.measured), Ratio: second, Missing: len(c.missing), Unready: len(c.unready),
		Tolerated: s.tolerates(second), Reversed: len(c.measured) > trusted && reversed,
	}
	if w.Tolerated || w.Reversed {
		replicas = s.current()
	}
	return outcome{replicas, current, w}
}

// request is what a pod, or one of its containers, requests for as long as it runs.
func request(pod *corev1.Pod, only string, name corev1.ResourceName) (milli int64, err error) {
	if only == "" && resourcehelper.IsPodLevelRequestsSet(pod) {
		total, ok := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[name]
		if !ok {
			return 0, fmt.Errorf("missing pod-level request for %s in Pod %s", name, pod.Name)
		}
		return total.MilliValue(), nil
	}
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool { return !podrefs.IsSidecar(&c) })
	for _, container := range slices.Concat(pod.Spec.Containers, sidecars) {
		if only != "" && container.Name != only {
			continue
		}
		amount, ok := container.Resources.Requests[name]
		if !ok {
			return 0, fmt.Errorf("missing request for %s in container %s of Pod %s", name, container.Name, pod.Name)
		}
		milli += amount.MilliValue()
	}
	return milli, nil
}
