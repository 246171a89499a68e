// Package probe checks on containers: when each probe is due, what its attempts
// add up to, and how to make one by exec, HTTP, TCP or gRPC.
package probe

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Type is one of a container's three probes, spelled as events spell it.
type Type string

// The three probes.
const (
	Startup   Type = "Startup"
	Liveness  Type = "Liveness"
	Readiness Type = "Readiness"
)

// Types lists the probes in the order in which they begin.
func Types() []Type { return []Type{Startup, Liveness, Readiness} }

// Of returns the container's probe of this type, or nil.
func (t Type) Of(c *v1.Container) *v1.Probe {
	switch t {
	case Startup:
		return c.StartupProbe
	case Liveness:
		return c.LivenessProbe
	default:
		return c.ReadinessProbe
	}
}

// Outcome is how an attempt ended.
type Outcome string

// The outcomes of an attempt.
const (
	Success Outcome = "Success"
	Failure Outcome = "Failure"
	// Warning counts as a success, and earns an event.
	Warning Outcome = "Warning"
	// Unknown means that the attempt could not be made. It counts for nothing.
	Unknown Outcome = "Unknown"
)

// Result is an attempt's outcome, and what the container or the network said.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Output  string  `json:"output,omitempty"`
	// ExitCode is that of a command that failed.
	ExitCode int `json:"exitCode,omitempty"`
}

// Attempt is one run of a probe.
type Attempt struct {
	Result
	At       time.Time     `json:"at"`
	Duration time.Duration `json:"durationNanos"`
	// ContainerID tells apart the attempts before and after a restart.
	ContainerID string `json:"containerID"`
}

// Record is what the agent's HTTPS API tells about a probe.
type Record struct {
	Container string `json:"container"`
	Type      Type   `json:"type"`
	// Verdict is Success or Failure once a threshold is reached, and empty before.
	Verdict Outcome `json:"verdict,omitempty"`
	// Successes and Failures count attempts in a row, so one of them is zero.
	Successes int32 `json:"consecutiveSuccesses"`
	Failures  int32 `json:"consecutiveFailures"`
	// Totals count every attempt since the agent took the pod.
	Totals Totals `json:"totals"`
	// Attempts are the latest ones, oldest first.
	Attempts []Attempt `json:"attempts"`
	// NextDue is zero while the probe is not being run.
	NextDue time.Time `json:"nextDue,omitzero"`
}

// Totals count attempts by outcome.
type Totals struct {
	Successful uint64 `json:"successful"`
	Failed     uint64 `json:"failed"`
	Unknown    uint64 `json:"unknown"`
}

const (
	keptAttempts = 10
	keptOutput   = 256

	// The kubelet needs about a second to notice that a container has started,
	// and manifests rely on it. So within settle a readiness probe is tried
	// early and often but its failures are not held against the container, and
	// the other probes leave a container alone for at least half of it.
	settle     = time.Second
	firstRetry = 20 * time.Millisecond
)

// Tracker adds up one probe's attempts. It has no clock.
type Tracker struct {
	Record
	// Busy is set while an attempt is under way.
	Busy bool
	// next is zero until the present run of the container has had an attempt.
	next time.Time
}

// Schedule is what fixes the times of a probe's attempts.
type Schedule struct {
	Type  Type
	Probe *v1.Probe
	// Origin is when the agent took the pod. Periods are counted from then.
	Origin time.Time
	// StartedAt is when the container started, and Since when this probe was
	// allowed to begin: later, if a startup probe held it back.
	StartedAt, Since time.Time
}

func (s Schedule) period() time.Duration {
	return time.Duration(max(s.Probe.PeriodSeconds, 1)) * time.Second
}

// tickAfter is the first whole number of periods from the origin that is after t.
func (s Schedule) tickAfter(t time.Time) time.Time {
	return s.Origin.Add((max(t.Sub(s.Origin), 0)/s.period() + 1) * s.period())
}

// Due is when the next attempt should be made.
func (t *Tracker) Due(s Schedule) time.Time {
	if !t.next.IsZero() {
		return t.next
	}
	delay := time.Duration(s.Probe.InitialDelaySeconds) * time.Second
	if s.Type == Readiness {
		return later(s.StartedAt.Add(delay), s.Since)
	}
	return s.tickAfter(later(s.StartedAt.Add(max(delay, settle/2)), s.Since))
}

// Add takes in an attempt, and says whether it counts and so may earn an event.
func (t *Tracker) Add(s Schedule, attempt Attempt) (counted bool) {
	passed := attempt.Outcome == Success || attempt.Outcome == Warning
	if age := attempt.At.Sub(s.StartedAt); s.Type == Readiness && !passed && age < settle {
		t.next = s.StartedAt.Add(min(2*age+firstRetry, settle))
		return false
	}
	// A slow attempt delays the next one, and missed periods are not made up.
	t.next = attempt.At.Add(s.period())
	t.keep(attempt)
	switch {
	case passed:
		t.Totals.Successful++
		t.Successes, t.Failures = t.Successes+1, 0
		if t.Successes >= s.Probe.SuccessThreshold {
			t.Verdict = Success
		}
	case attempt.Outcome == Failure:
		t.Totals.Failed++
		t.Successes, t.Failures = 0, t.Failures+1
		if t.Failures >= s.Probe.FailureThreshold {
			t.Verdict = Failure
		}
	default:
		t.Totals.Unknown++
	}
	return true
}

// keep copies the list, since readers on other goroutines hold the old one.
func (t *Tracker) keep(attempt Attempt) {
	if len(attempt.Output) > keptOutput {
		attempt.Output = attempt.Output[:keptOutput] + "…"
	}
	t.Attempts = slices.Concat(t.Attempts[max(len(t.Attempts)+1-keptAttempts, 0):], []Attempt{attempt})
}

// Restart forgets the verdict on a container's earlier run, and keeps the history.
func (t *Tracker) Restart() {
	t.Verdict, t.Successes, t.Failures, t.next = "", 0, 0, time.Time{}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
