package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/timing"
)

// Stopping says that no container of the pod will start again.
func (s *State) Stopping() bool {
	return s.Gone || s.Pod.DeletionTimestamp != nil || s.Ending != nil || terminal(s.Pod.Status.Phase) || terminal(s.naturalPhase())
}

// grace is the grace period of the pod as a whole.
func (s *State) grace() time.Duration {
	grace := timing.Seconds(ptr.Deref(s.Pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds))
	if asked := s.Pod.DeletionGracePeriodSeconds; asked != nil {
		grace = timing.Seconds(*asked)
	}
	if s.Ending != nil && s.Ending.Grace != nil {
		grace = min(grace, *s.Ending.Grace)
	}
	if s.Gone {
		return 0
	}
	return grace
}

func (p *planner) end() {
	if p.stopAll() && !p.volumes.busy && !p.sandbox.busy && !p.resize.busy && p.idle(p.release) {
		p.add(Action{Do: Release, Why: PodEnding})
	}
}

// stopAll winds every container down, and says whether none is left. All preStop
// hooks run at once, but a sidecar is signalled only when those that need it are gone.
func (p *planner) stopAll() (done bool) {
	deadline := p.now.Add(p.grace())
	for i, c := range p.Containers {
		if !c.Running() {
			continue
		}
		p.check(c, probe.Readiness)
		switch {
		case c.stopping == nil:
			p.add(Action{Do: Stop, Container: c.Spec.Name, Why: PodEnding, Message: "Stopping container " + c.Spec.Name, Deadline: deadline})
		case deadline.Before(c.stopping.deadline):
			p.add(Action{Do: Hasten, Container: c.Spec.Name, Why: PodEnding, Deadline: deadline})
		default:
			needed := c.Role == Sidecar && slices.ContainsFunc(p.Containers[i+1:], func(later *Container) bool {
				return later.Role != Ephemeral && later.Running()
			})
			p.signal(c, needed)
		}
	}
	return !p.Starting() && !slices.ContainsFunc(p.Containers, (*Container).Running)
}

func (p *planner) signal(c *Container, needed bool) {
	stop := c.stopping
	if stop.signalled.Equal(stop.deadline) || !p.reached(stop.retryAt) {
		return
	}
	if !stop.inHook && !needed || p.reached(stop.deadline) {
		p.add(Action{Do: Signal, Container: c.Spec.Name, Deadline: stop.deadline})
	}
}

// tend looks after a running container of a pod that goes on.
func (p *planner) tend(c *Container) {
	if c.stopping != nil {
		p.check(c, probe.Readiness)
		p.signal(c, false)
		return
	}
	if stop, ok := p.mustStop(c); ok {
		p.add(stop)
		return
	}
	for _, kind := range probe.Types() {
		p.check(c, kind)
	}
}

func (p *planner) mustStop(c *Container) (stop Action, ok bool) {
	name := c.Spec.Name
	stop = Action{Do: Stop, Container: name, Deadline: p.now.Add(p.grace())}
	switch {
	case c.hookFailed():
		stop.Why, stop.Message = FailedPostStartHook, string(FailedPostStartHook)
		return stop, true
	case c.Current.SpecImage != c.Spec.Image:
		stop.Why, stop.Message = DefinitionChanged, fmt.Sprintf("Container %s definition changed", name)
	case c.resizeNeedsRestart():
		stop.Why, stop.Message = ResizeNeedsRestart, fmt.Sprintf("Container %s resize requires restart", name)
		return stop, true
	case c.verdict(probe.Startup) == probe.Failure:
		p.blame(&stop, c, probe.Startup, StartupProbeFailed)
	case c.verdict(probe.Liveness) == probe.Failure:
		p.blame(&stop, c, probe.Liveness, LivenessProbeFailed)
	default:
		return stop, false
	}
	if p.replaces(c, stop.Why) {
		stop.Message += ", will be restarted"
	}
	return stop, true
}

func (p *planner) blame(stop *Action, c *Container, kind probe.Type, why Reason) {
	stop.Why, stop.Message = why, fmt.Sprintf("Container %s failed %s probe", c.Spec.Name, strings.ToLower(string(kind)))
	if grace := kind.Of(c.Spec).TerminationGracePeriodSeconds; grace != nil {
		stop.Deadline = p.now.Add(timing.Seconds(*grace))
	}
}

// replaces says whether a container that is stopped for this reason runs again,
// whatever its exit code.
func (s *State) replaces(c *Container, why Reason) bool {
	switch why {
	case DefinitionChanged, ResizeNeedsRestart:
		return true
	case StartupProbeFailed, LivenessProbeFailed:
		return c.Role == Sidecar || s.Pod.Spec.RestartPolicy != v1.RestartPolicyNever
	}
	return false
}

func (c *Container) hookFailed() bool {
	return c.failure != nil && c.failure.Reason == PostStartHookError && c.Current != nil && c.failure.attempt == c.Current.Attempt
}
