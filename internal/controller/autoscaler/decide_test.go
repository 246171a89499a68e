package autoscaler

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	as "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// missing stands for a pod with no reading.
const missing = -1

// fleet is an autoscaler of 1 to 100 pods that aims for 50% of their 100m of
// CPU. They have been ready for an hour, and use these millicores.
func fleet(milliCPU ...int64) State {
	replicas := int32(len(milliCPU))
	s := State{
		Now:   now,
		Scale: &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: replicas}, Status: autoscalingv1.ScaleStatus{Replicas: replicas, Selector: "app=web"}},
		Spec: as.HorizontalPodAutoscalerSpec{MaxReplicas: 100, Metrics: []as.MetricSpec{{
			Type:     as.ResourceMetricSourceType,
			Resource: &as.ResourceMetricSource{Name: corev1.ResourceCPU, Target: as.MetricTarget{Type: as.UtilizationMetricType, AverageUtilization: new(int32(50))}},
		}}},
		Readings: []Reading{{Pods: map[string]PodReading{}}},
		History:  History{Recommendations: []Entry{{replicas, now.Add(-time.Hour)}}},
	}
	for i, used := range milliCPU {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i)}, Spec: corev1.PodSpec{Containers: []corev1.Container{requesting("app", "100m")}}}
		started(pod, time.Hour, corev1.ConditionTrue, time.Hour)
		if s.Pods = append(s.Pods, pod); used != missing {
			s.Readings[0].Pods[pod.Name] = PodReading{Value: used, At: now, Window: 15 * time.Second}
		}
	}
	return s
}

func requesting(name, cpu string) corev1.Container {
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}
}

func started(pod *corev1.Pod, ago time.Duration, ready corev1.ConditionStatus, changedAgo time.Duration) {
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(now.Add(-ago))),
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.NewTime(now.Add(-changedAgo))}},
	}
}

func value(text string) as.MetricTarget {
	return as.MetricTarget{Type: as.ValueMetricType, Value: new(resource.MustParse(text))}
}

func average(text string) as.MetricTarget {
	return as.MetricTarget{Type: as.AverageValueMetricType, AverageValue: new(resource.MustParse(text))}
}

func external(target as.MetricTarget) as.MetricSpec {
	return as.MetricSpec{Type: as.ExternalMetricSourceType, External: &as.ExternalMetricSource{Metric: as.MetricIdentifier{Name: "queue"}, Target: target}}
}

func (s *State) add(metric as.MetricSpec, r Reading) {
	s.Spec.Metrics, s.Readings = append(s.Spec.Metrics, metric), append(s.Readings, r)
}

func (s *State) only(metric as.MetricSpec, r Reading) {
	s.Spec.Metrics, s.Readings = []as.MetricSpec{metric}, []Reading{r}
}

// behave gives the autoscaler the API's default behavior, for a test to change.
func (s *State) behave() (up, down *as.HPAScalingRules) {
	up = &as.HPAScalingRules{Policies: []as.HPAScalingPolicy{{Type: as.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}, {Type: as.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}}}
	down = &as.HPAScalingRules{Policies: []as.HPAScalingPolicy{{Type: as.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}}}
	s.Spec.Behavior = &as.HorizontalPodAutoscalerBehavior{ScaleUp: up, ScaleDown: down}
	return up, down
}

func (s *State) recommended(replicas int32, ago time.Duration) {
	s.History.Recommendations = append(s.History.Recommendations, Entry{replicas, now.Add(-ago)})
}

func same(n int, milliCPU int64) []int64 { return slices.Repeat([]int64{milliCPU}, n) }

func TestDecide(t *testing.T) {
	unreadable := Reading{Err: errors.New("adapter is down")}
	for _, c := range []struct {
		name   string
		use    []int64
		change func(*State)
		want   int32
		says   string
	}{
		{"on target", same(2, 50), nil, 2, "ReadyForNewScale"},
		{"at the upper tolerance", same(10, 55), nil, 10, "DesiredWithinRange"},
		{"past it", same(10, 56), nil, 12, "cpu resource utilization (percentage of request) above target"},
		{"at the lower tolerance", same(10, 45), nil, 10, ""},
		{"below target", same(10, 20), nil, 4, "All metrics below target"},
		{"own tolerance", same(10, 53), func(s *State) { up, _ := s.behave(); up.Tolerance = new(resource.MustParse("0.05")) }, 11, ""},
		{"doubling is the limit", same(3, 500), nil, 6, "ScaleUpLimit"},
		{"but four is allowed", same(1, 500), nil, 4, "ScaleUpLimit"},
		{"maximum", same(3, 500), func(s *State) { s.Spec.MaxReplicas = 6 }, 6, "TooManyReplicas"},
		{"minimum", same(3, 0), nil, 1, "TooFewReplicas"},
		{"above the range", same(3, 50), func(s *State) { s.Spec.MaxReplicas, s.Readings = 2, nil }, 2, "above Spec.MaxReplicas"},
		{"below the range", same(1, 50), func(s *State) { s.Spec.MinReplicas, s.Readings = new(int32(2)), nil }, 2, "below Spec.MinReplicas"},
		{"switched off", nil, nil, 0, "ScalingDisabled"},

		{"missing counts as idle going up", []int64{150, 150, missing, missing}, nil, 6, ""},
		{"and cannot turn it round", []int64{80, missing, missing}, nil, 3, ""},
		{"missing counts as busy going down", []int64{0, 0, 0, 0, missing}, nil, 2, ""},
		{"nor turn that round", []int64{40, missing}, nil, 2, ""},
		{"all missing", []int64{missing}, nil, 1, "did not receive metrics for targeted pods"},
		{"starting pod is idle going up", []int64{75, 75, 900}, func(s *State) { started(s.Pods[2], time.Minute, corev1.ConditionFalse, time.Minute) }, 3, ""},
		{"ready within the window", []int64{75, 75, 900}, func(s *State) { started(s.Pods[2], time.Minute, corev1.ConditionTrue, 10*time.Second) }, 3, ""},
		{"ready before the window", []int64{75, 75, 150}, func(s *State) { started(s.Pods[2], time.Minute, corev1.ConditionTrue, 20*time.Second) }, 6, ""},
		{"never ready", []int64{75, 75, 900}, func(s *State) { started(s.Pods[2], time.Hour, corev1.ConditionFalse, time.Hour) }, 3, ""},
		{"once ready still counts", []int64{75, 75, 150}, func(s *State) { started(s.Pods[2], time.Hour, corev1.ConditionFalse, time.Minute) }, 6, ""},
		{"pending is left out going down", []int64{25, 25, missing}, func(s *State) { s.Pods[2].Status.Phase = corev1.PodPending }, 1, ""},
		{"deleted and failed are left out", []int64{100, 100, 0, 0}, func(s *State) {
			s.Pods[2].DeletionTimestamp, s.Pods[3].Status.Phase, s.Scale.Spec.Replicas = &metav1.Time{}, corev1.PodFailed, 2
		}, 4, ""},

		{"no request", same(1, 50), func(s *State) { s.Pods[0].Spec.Containers[0].Resources.Requests = nil }, 1,
			"invalid metrics (1 invalid out of 1), first error is: failed to get cpu resource metric value: failed to get cpu utilization: missing request for cpu in container app of Pod web-0"},
		{"sidecars request, init containers do not", same(1, 300), func(s *State) {
			s.Pods[0].Spec.InitContainers = []corev1.Container{requesting("proxy", "200m"), {Name: "setup"}}
			s.Pods[0].Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}, 2, ""},
		{"pod-level request", same(1, 300), func(s *State) { s.Pods[0].Spec.Resources = new(requesting("", "200m").Resources) }, 3, ""},
		{"one container", same(1, 100), func(s *State) {
			s.Pods[0].Spec.Containers = append(s.Pods[0].Spec.Containers, corev1.Container{Name: "other"})
			source := &as.ContainerResourceMetricSource{Name: corev1.ResourceCPU, Container: "app", Target: s.Spec.Metrics[0].Resource.Target}
			s.only(as.MetricSpec{Type: as.ContainerResourceMetricSourceType, ContainerResource: source}, s.Readings[0])
		}, 2, "cpu container resource utilization (percentage of request) above target"},
		{"average value", same(2, 300), func(s *State) { s.Spec.Metrics[0].Resource.Target = average("200m") }, 3, "cpu resource above target"},
		{"a petabyte", same(50, 2e16), func(s *State) {
			s.Spec.Metrics[0].Resource.Name = corev1.ResourceMemory
			for _, pod := range s.Pods {
				pod.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("25T")
			}
		}, 80, "memory resource utilization"},
		{"pods metric", []int64{1000, 1000, 1000, missing}, func(s *State) {
			s.only(as.MetricSpec{Type: as.PodsMetricSourceType, Pods: &as.PodsMetricSource{Metric: as.MetricIdentifier{Name: "qps"}, Target: average("10")}}, s.Readings[0])
		}, 2, "from pods metric qps"},
		{"object value counts ready pods", same(3, 0), func(s *State) {
			started(s.Pods[2], time.Hour, corev1.ConditionFalse, time.Minute)
			source := &as.ObjectMetricSource{DescribedObject: as.CrossVersionObjectReference{Kind: "Ingress"}, Metric: as.MetricIdentifier{Name: "qps"}, Target: value("10")}
			s.only(as.MetricSpec{Type: as.ObjectMetricSourceType, Object: source}, Reading{Total: 25000})
		}, 5, "Ingress metric qps above target"},
		{"external share", same(2, 0), func(s *State) { s.only(external(average("30")), Reading{Total: 100000}) }, 4, "external metric queue(nil) above target"},
		{"external share within tolerance", same(3, 0), func(s *State) { s.only(external(average("30")), Reading{Total: 95000}) }, 3, ""},
		{"from zero", nil, func(s *State) {
			s.Spec.MinReplicas = new(int32(0))
			s.only(external(value("10")), Reading{Total: 15000})
		}, 2, ""},
		{"to zero", same(2, 0), func(s *State) { s.Spec.MinReplicas = new(int32(0)); s.only(external(average("10")), Reading{}) }, 0, ""},
		{"absurd value", same(2, 0), func(s *State) { s.only(external(value("1m")), Reading{Total: 1 << 62}) }, 4, "ScaleUpLimit"},
		{"largest metric wins", same(2, 75), func(s *State) { s.add(external(average("1")), Reading{Total: 4000}) }, 4, "external metric queue"},
		{"a broken metric allows going up", same(2, 75), func(s *State) { s.add(external(value("1")), unreadable) }, 3, "FailedGetExternalMetric"},
		{"but not down", same(4, 10), func(s *State) { s.add(external(value("1")), unreadable) }, 4, "1 invalid out of 2"},
		{"no selector", same(2, 99), func(s *State) { s.Scale.Status.Selector = "" }, 2, "SelectorRequired"},
		{"bad selector", same(2, 99), func(s *State) { s.Scale.Status.Selector = "a b" }, 2, "InvalidSelector"},
		{"two autoscalers", same(2, 99), func(s *State) { s.Claimants = []string{"a", "b"} }, 2, "AmbiguousSelector"},

		{"a new autoscaler waits", same(4, 0), func(s *State) { s.History = History{} }, 4, "ScaleDownStabilized"},
		{"highest in the window", same(8, 0), func(s *State) { s.recommended(7, 301*time.Second); s.recommended(5, 299*time.Second) }, 5, "ScaleDownStabilized"},
		{"time scale shortens it", same(8, 0), func(s *State) { s.TimeScale = 10; s.recommended(7, 31*time.Second); s.recommended(5, 29*time.Second) }, 5, ""},
		{"no window", same(8, 0), func(s *State) {
			_, down := s.behave()
			down.StabilizationWindowSeconds = new(int32(0))
			s.recommended(8, time.Second)
		}, 1, ""},
		{"lowest in the window", same(2, 200), func(s *State) {
			up, _ := s.behave()
			up.StabilizationWindowSeconds = new(int32(60))
			s.recommended(3, time.Second)
		}, 3, "ScaleUpStabilized"},
		{"larger policy", same(2, 900), func(s *State) { s.behave() }, 6, "ScaleUpLimit"},
		{"smaller policy", same(2, 900), func(s *State) { up, _ := s.behave(); up.SelectPolicy = new(as.MinChangePolicySelect) }, 4, ""},
		{"period's budget is spent", same(6, 900), func(s *State) { s.behave(); s.History = s.History.Scaled(2, 6, now.Add(-14*time.Second)) }, 6, "ScaleUpLimit"},
		{"and renewed", same(6, 900), func(s *State) { s.behave(); s.History = s.History.Scaled(2, 6, now.Add(-16*time.Second)) }, 12, ""},
		{"percent down rounds down", same(72, 0), func(s *State) { _, down := s.behave(); down.Policies[0].Value = 10 }, 64, "ScaleDownLimit"},
		{"down disabled", same(5, 0), func(s *State) { _, down := s.behave(); down.SelectPolicy = new(as.DisabledPolicySelect) }, 5, "ScaleDownLimit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := fleet(c.use...)
			if c.change != nil {
				c.change(&s)
			}
			d := Decide(s)
			if said := fmt.Sprint(d.Why, d.Conditions, d.Warnings); d.Replicas != c.want || !strings.Contains(said, c.says) {
				t.Errorf("got %d replicas: %s\nwant %d: %s", d.Replicas, said, c.want, c.says)
			}
		})
	}
}

func TestStatusShowsOnlyWhatWasMeasured(t *testing.T) {
	current := Decide(fleet(90, 120, missing)).Proposals[0].Status.Resource.Current
	if *current.AverageUtilization != 105 || current.AverageValue.String() != "105m" {
		t.Errorf("got %v", current.String())
	}
}

func TestSteadyLoadSettlesAndHistoryStaysSmall(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		load, replicas, history := 50+random.Int64N(4000), 1+random.IntN(90), History{}
		for step := range 80 {
			s := fleet(same(replicas, load/int64(replicas))...)
			s.History, s.Now = history, now.Add(time.Duration(step)*period)
			d := Decide(s)
			if step > 60 && d.Replicas != int32(replicas) || len(d.History.Recommendations) > 21 {
				t.Fatalf("load %dm, step %d: from %d to %d replicas, with %d recommendations", load, step, replicas, d.Replicas, len(d.History.Recommendations))
			}
			replicas, history = int(d.Replicas), d.History
		}
		if each := load / int64(replicas); each > 55 || replicas > 1 && load/int64(replicas-1) < 45 {
			t.Errorf("load %dm settled on %d replicas", load, replicas)
		}
	}
}
