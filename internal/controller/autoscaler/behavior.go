package autoscaler

import (
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
)

const (
	// defaultDownWindow is how long metrics must stay low before scaling down.
	defaultDownWindow = 5 * time.Minute
	// longestPeriod is the most that the API allows a policy.
	longestPeriod = 30 * time.Minute
)

// History is what an autoscaler remembers between decisions. It is never changed in place.
type History struct {
	// Recommendations are the sizes that metrics asked for, and Changes the replicas added or (if negative) taken away.
	Recommendations []Entry `json:"recommendations"`
	Changes         []Entry `json:"changes"`
}

// Entry is a number of replicas at a time.
type Entry struct {
	Replicas int32     `json:"replicas"`
	At       time.Time `json:"at"`
}

// startedAt makes a new autoscaler, or a restarted controller, wait a whole window before scaling down.
func (h History) startedAt(replicas int32, now time.Time) History {
	if len(h.Recommendations) == 0 {
		h.Recommendations = []Entry{{replicas, now}}
	}
	return h
}

// Scaled records a change of size that was made.
func (h History) Scaled(from, to int32, now time.Time) History {
	h.Changes = append(since(h.Changes, now.Add(-longestPeriod)), Entry{to - from, now})
	return h
}

func since(entries []Entry, cutoff time.Time) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !e.At.After(cutoff) })
}

// rules are nil where the autoscaler states none.
func (s State) rules() (up, down *autoscalingv2.HPAScalingRules) {
	if s.Spec.Behavior == nil {
		return nil, nil
	}
	return s.Spec.Behavior.ScaleUp, s.Spec.Behavior.ScaleDown
}

// damp turns the size that metrics ask for into the size to take now.
func (d *Decision) damp(s State, wanted int32) {
	stable := d.stabilize(s, wanted)
	switch {
	case stable == wanted:
		d.note(able(true, ReadyForNewScale.finding()))
	case stable < wanted:
		d.note(able(true, ScaleUpStabilized.finding()))
	default:
		d.note(able(true, ScaleDownStabilized.finding()))
	}
	var reason Reason
	d.Replicas, reason = s.limit(stable)
	d.note(limited(d.Replicas != stable, reason.finding()))
}

// stabilize moves only as far as every recommendation in the window agrees.
func (d *Decision) stabilize(s State, wanted int32) int32 {
	upWindow, downWindow := s.Windows()
	past := since(d.History.Recommendations, s.Now.Add(-max(upWindow, downWindow)))
	d.History.Recommendations = append(past, Entry{wanted, s.Now})
	lowest, highest := wanted, wanted
	for _, e := range past {
		if s.Now.Sub(e.At) < upWindow {
			lowest = min(lowest, e.Replicas)
		}
		if s.Now.Sub(e.At) < downWindow {
			highest = max(highest, e.Replicas)
		}
	}
	if s.Spec.Behavior == nil {
		return highest // even if that is above the present size
	}
	return min(max(s.current(), lowest), highest)
}

// Windows are the stabilization windows, in real time.
func (s State) Windows() (up, down time.Duration) {
	upRules, downRules := s.rules()
	return s.TimeScale.Of(window(upRules, 0)), s.TimeScale.Of(window(downRules, defaultDownWindow))
}

func window(rules *autoscalingv2.HPAScalingRules, otherwise time.Duration) time.Duration {
	if rules == nil || rules.StabilizationWindowSeconds == nil {
		return otherwise
	}
	return time.Duration(*rules.StabilizationWindowSeconds) * time.Second
}

// limit keeps a size within the autoscaler's range and rates.
func (s State) limit(replicas int32) (int32, Reason) {
	up, down := s.rules()
	most, least := roundUp(max(2*float64(s.current()), 4)), int32(0) // the rates without a behavior
	if up != nil {
		most = max(s.furthest(up, +1), s.current())
	}
	if down != nil {
		least = min(s.furthest(down, -1), s.current())
	}
	switch {
	case replicas > most && most < s.Spec.MaxReplicas:
		return most, ScaleUpLimit
	case replicas > s.Spec.MaxReplicas:
		return s.Spec.MaxReplicas, TooManyReplicas
	case replicas < least && least > s.minReplicas():
		return least, ScaleDownLimit
	case replicas < s.minReplicas():
		return s.minReplicas(), TooFewReplicas
	}
	return replicas, DesiredWithinRange
}

// furthest is the size that policies allow in a direction, given the changes within their periods.
func (s State) furthest(rules *autoscalingv2.HPAScalingRules, direction float64) int32 {
	selection := ptr.Deref(rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if selection == autoscalingv2.DisabledPolicySelect || len(rules.Policies) == 0 {
		return s.current()
	}
	var reach []float64 // times direction, so that more is always further
	for _, policy := range rules.Policies {
		start := float64(s.current())
		for _, change := range since(s.History.Changes, s.Now.Add(-s.TimeScale.Of(time.Duration(policy.PeriodSeconds)*time.Second))) {
			start -= float64(change.Replicas)
		}
		end := start + direction*float64(policy.Value)
		if policy.Type == autoscalingv2.PercentScalingPolicy {
			end = start * (1 + direction*float64(policy.Value)/100)
		}
		reach = append(reach, math.Ceil(direction*end))
	}
	if selection == autoscalingv2.MinChangePolicySelect {
		return roundUp(direction * slices.Min(reach))
	}
	return roundUp(direction * slices.Max(reach))
}
