// Package autoscaler is the HorizontalPodAutoscaler controller. Decide holds the
// whole algorithm; Source reads what it needs, and Controller acts on its answer.
package autoscaler

import (
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/timescale"
)

// State is everything that one decision rests on.
type State struct {
	Spec  autoscalingv2.HorizontalPodAutoscalerSpec
	Scale *autoscalingv1.Scale
	// Pods match the scale's selector.
	Pods []*corev1.Pod
	// Claimants are the autoscalers, this one among them, whose targets select any of Pods.
	Claimants []string
	// Readings has one for each of Spec.Metrics. It may be empty unless NeedsMetrics.
	Readings  []Reading
	History   History
	Now       time.Time
	TimeScale timescale.Scale
}

// Decision is what an autoscaler should do now, and why.
type Decision struct {
	// Replicas is the size that the target should have. It is the present size if Failed.
	Replicas int32
	// Why explains a change of size.
	Why string
	// Failed says that the metrics allow no decision.
	Failed bool
	// Proposals has one for each metric, if they were looked at.
	Proposals []Proposal
	// Wanted is the largest of them, before the windows and limits.
	Wanted int32
	// Conditions are in the order of their finding; a later one replaces an earlier of its type.
	Conditions []Condition
	Warnings   []Finding
	// History is for the next decision.
	History History
}

func (s State) current() int32     { return s.Scale.Spec.Replicas }
func (s State) minReplicas() int32 { return ptr.Deref(s.Spec.MinReplicas, 1) }

// NeedsMetrics is false while the target is switched off or outside the autoscaler's range.
func (s State) NeedsMetrics() bool {
	return s.current() >= s.minReplicas() && s.current() <= s.Spec.MaxReplicas
}

// Decide works out the size of an autoscaler's target.
func Decide(s State) Decision {
	d := Decision{Replicas: s.current(), History: s.History.startedAt(s.current(), s.Now)}
	d.note(able(true, SucceededGetScale.finding()))
	switch {
	case s.NeedsMetrics():
		if d.checkSelector(s) {
			d.followMetrics(s)
		}
	case s.current() == 0:
		d.note(active(false, ScalingDisabled.finding()))
	case s.current() > s.Spec.MaxReplicas:
		d.Replicas, d.Why = s.Spec.MaxReplicas, "Current number of replicas above Spec.MaxReplicas"
	default:
		d.Replicas, d.Why = s.minReplicas(), "Current number of replicas below Spec.MinReplicas"
	}
	return d
}

// Finding is the last word on one of the conditions, or the zero value.
func (d *Decision) Finding(kind autoscalingv2.HorizontalPodAutoscalerConditionType) (f Finding) {
	for _, c := range d.Conditions {
		if c.Type == kind {
			f = c.Finding
		}
	}
	return f
}

func (d *Decision) note(c Condition) { d.Conditions = append(d.Conditions, c) }

func (d *Decision) fail(inactive Finding, summary string) {
	d.Failed = true
	d.note(active(false, inactive))
	d.Warnings = append(d.Warnings, Finding{FailedComputeMetricsReplicas, summary})
}

func (d *Decision) checkSelector(s State) bool {
	var warning Finding
	switch selector, err := labels.Parse(s.Scale.Status.Selector); {
	case s.Scale.Status.Selector == "":
		warning = Finding{SelectorRequired, "selector is required"}
	case err != nil:
		warning = findingf(InvalidSelector, "couldn't convert selector into a corresponding internal selector object: %v", err)
	case len(s.Claimants) > 1:
		warning = findingf(AmbiguousSelector, "pods by selector %v are controlled by multiple HPAs: %v", selector, s.Claimants)
	default:
		return true
	}
	d.Warnings = append(d.Warnings, warning)
	if warning.Reason == SelectorRequired {
		d.fail(Finding{InvalidSelector, "the HPA target's scale is missing a selector"}, warning.Message)
	} else {
		d.fail(warning, warning.Message)
	}
	return false
}

// followMetrics takes the largest size that any metric asks for. A metric that
// cannot be read might ask for more, so it forbids scaling down.
func (d *Decision) followMetrics(s State) {
	var largest *Proposal
	var failed []Proposal
	for i, metric := range s.Spec.Metrics {
		p := s.propose(metric, s.Readings[i])
		d.Proposals = append(d.Proposals, p)
		if p.Failure != nil {
			failed = append(failed, p)
			d.Warnings = append(d.Warnings, *p.Failure)
		} else if largest == nil || largest.Replicas == 0 || p.Replicas > largest.Replicas {
			largest = &p
		}
	}
	if len(failed) > 0 && (largest == nil || largest.Replicas < s.current()) {
		first := failed[0].Failure
		d.fail(findingf(first.Reason, "the HPA was unable to compute the replica count: %s", first.Message),
			fmt.Sprintf("invalid metrics (%d invalid out of %d), first error is: failed to get %s value: %s",
				len(failed), len(s.Spec.Metrics), failed[0].kind, first.Message))
		return
	}
	if largest == nil {
		return // the API server gives every autoscaler a metric
	}
	d.note(active(true, findingf(ValidMetricFound, "the HPA was able to successfully calculate a replica count from %s", largest.Metric)))
	d.Wanted = largest.Replicas
	d.damp(s, d.Wanted)
	if largest.Replicas > s.current() {
		d.Why = largest.Metric + " above target"
	} else if largest.Replicas < s.current() {
		d.Why = "All metrics below target"
	}
}
