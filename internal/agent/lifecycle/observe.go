package lifecycle

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/probe"
)

// Observe takes in what the runtime holds for the pod: its newest sandbox, and
// each container's runs. It returns the runs that are no longer worth keeping.
func (s *State) Observe(sandbox *Sandbox, runs map[string][]*Run, now time.Time) (stale map[string][]*Run) {
	if sandbox != nil && s.Sandbox != nil && sandbox.ID == s.Sandbox.ID && sandbox.IP == "" {
		sandbox.IP = s.Sandbox.IP
	}
	s.Sandbox = sandbox
	stale = map[string][]*Run{}
	for _, c := range s.Containers {
		// A run does not count until its postStart hook has returned.
		if c.starting {
			continue
		}
		own := runs[c.Spec.Name]
		slices.SortFunc(own, func(a, b *Run) int { return cmp.Compare(b.Attempt, a.Attempt) })
		c.observe(own, now)
		if len(own) > keptRuns {
			stale[c.Spec.Name] = own[keptRuns:]
		}
	}
	return stale
}

// keptRuns allows for `logs --previous`.
const keptRuns = 2

// observe takes the container's runs, newest first.
func (c *Container) observe(runs []*Run, now time.Time) {
	known := c.Current
	switch {
	case len(runs) == 0 || known != nil && runs[0].Attempt < known.Attempt:
		if c.Running() {
			c.Current = lost(*known, now)
		}
	case known != nil && runs[0].ID == known.ID:
		c.Current = runs[0]
	default:
		c.Previous, c.Current = known, runs[0]
		if known != nil && !known.Exited {
			c.Previous = lost(*known, now)
		}
		c.beginRun()
	}
	if len(runs) > 1 && runs[0] == c.Current {
		c.Previous = runs[1]
	}
	if !c.Running() {
		c.stopping = nil
	}
}

// beginRun forgets what was only true of the run before.
func (c *Container) beginRun() {
	c.stopping, c.again, c.startupAt, c.remindedAt = nil, false, time.Time{}, time.Time{}
	for _, tracker := range c.probes {
		tracker.Restart()
	}
}

// The exit code and reason of a container whose end nobody saw.
const (
	unknownExitCode = 137
	unknownReason   = "ContainerStatusUnknown"
	unknownMessage  = "The container could not be located when the pod was terminated"
)

func lost(run Run, now time.Time) *Run {
	run.Exited, run.FinishedAt = true, now
	run.ExitCode, run.Reason, run.Message = unknownExitCode, unknownReason, unknownMessage
	return &run
}

// adopt carries over what an earlier agent reported, so that a ready container stays ready.
func (c *Container) adopt(status *v1.ContainerStatus) {
	base := Run{Attempt: status.RestartCount, SpecImage: c.Spec.Image, ImageName: status.Image, ImageRef: status.ImageID, User: status.User}
	earlier := base
	earlier.Attempt--
	switch state := status.State; {
	case state.Running != nil:
		base.ID, base.StartedAt = strings.TrimPrefix(status.ContainerID, IDPrefix), state.Running.StartedAt.Time
		c.Current, c.Previous = &base, reported(earlier, status.LastTerminationState.Terminated)
	case state.Terminated != nil:
		c.Current, c.Previous = reported(base, state.Terminated), reported(earlier, status.LastTerminationState.Terminated)
	default:
		c.Current = reported(base, status.LastTerminationState.Terminated)
	}
	if status.Resources != nil && c.Running() {
		c.Allocated, c.Applied = *status.Resources, *status.Resources
	}
	if tracker := c.probes[probe.Startup]; tracker != nil && status.Started != nil && *status.Started {
		tracker.Verdict = probe.Success
	}
	if tracker := c.probes[probe.Readiness]; tracker != nil && status.Ready {
		tracker.Verdict = probe.Success
	}
}

func reported(run Run, end *v1.ContainerStateTerminated) *Run {
	if end == nil {
		return nil
	}
	run.ID, run.StartedAt, run.FinishedAt = strings.TrimPrefix(end.ContainerID, IDPrefix), end.StartedAt.Time, end.FinishedAt.Time
	run.Exited, run.ExitCode, run.Reason, run.Message = true, end.ExitCode, end.Reason, end.Message
	return &run
}
