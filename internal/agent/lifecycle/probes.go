package lifecycle

import (
	"time"

	"github.com/coracle/coracle/internal/agent/probe"
)

func (c *Container) verdict(kind probe.Type) probe.Outcome {
	if tracker := c.probes[kind]; tracker != nil {
		return tracker.Verdict
	}
	return probe.Success
}

// started says that the container runs and is past its postStart hook and startup probe.
func (c *Container) started() bool {
	return c.Running() && !c.hookFailed() && c.verdict(probe.Startup) == probe.Success
}

func (c *Container) ready() bool {
	switch c.Role {
	case Init:
		return c.succeeded()
	case Ephemeral:
		return false
	}
	return c.started() && !c.Current.Unready && c.verdict(probe.Readiness) == probe.Success
}

func (s *State) schedule(c *Container, kind probe.Type) probe.Schedule {
	return probe.Schedule{Type: kind, Probe: kind.Of(c.Spec), Origin: s.since, StartedAt: c.Current.StartedAt, Since: c.startupAt}
}

// probeDue is zero if the probe is not being run. Only readiness is still
// probed in a container that is being stopped.
func (s *State) probeDue(c *Container, kind probe.Type) time.Time {
	tracker := c.probes[kind]
	if tracker == nil || !c.Running() || c.started() == (kind == probe.Startup) || kind != probe.Readiness && c.stopping != nil {
		return time.Time{}
	}
	return tracker.Due(s.schedule(c, kind))
}

func (p *planner) check(c *Container, kind probe.Type) {
	if due := p.probeDue(c, kind); !due.IsZero() && !c.probes[kind].Busy && p.reached(due) {
		p.add(Action{Do: Check, Container: c.Spec.Name, Probe: kind})
	}
}

// Checked finishes a Check, and says whether the attempt counts and so may earn an event.
func (s *State) Checked(action Action, attempt probe.Attempt) (counted bool) {
	c := s.Container(action.Container)
	tracker := c.probes[action.Probe]
	tracker.Busy = false
	if !c.Running() || c.Current.ID != attempt.ContainerID {
		return false
	}
	counted = tracker.Add(s.schedule(c, action.Probe), attempt)
	if action.Probe == probe.Startup && tracker.Verdict == probe.Success {
		c.startupAt = attempt.At.Add(attempt.Duration)
	}
	return counted
}

// Probes returns the record of each of the pod's probes.
func (s *State) Probes() (records []probe.Record) {
	for _, c := range s.Containers {
		for _, kind := range probe.Types() {
			if tracker := c.probes[kind]; tracker != nil {
				record := tracker.Record
				record.NextDue = s.probeDue(c, kind)
				records = append(records, record)
			}
		}
	}
	return records
}
