package lifecycle

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

func terminal(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

// Phase is the pod's phase. It is terminal only once the pod is released, since
// clients take that to mean that the pod holds nothing on its node.
func (s *State) Phase() v1.PodPhase {
	if terminal(s.Pod.Status.Phase) {
		return s.Pod.Status.Phase
	}
	natural := s.naturalPhase()
	switch {
	case !s.released && terminal(natural) && s.anyRegular(func(c *Container) bool { return c.Current != nil }):
		return v1.PodRunning
	case !s.released && terminal(natural):
		return v1.PodPending
	case !s.released:
		return natural
	case s.Ending != nil && s.Ending.Reason != Terminated, s.anyRegular(func(c *Container) bool { return !c.succeeded() }):
		return v1.PodFailed
	}
	return v1.PodSucceeded
}

func (s *State) anyRegular(is func(*Container) bool) bool {
	return slices.ContainsFunc(s.Containers, func(c *Container) bool { return c.Role == Regular && is(c) })
}

// naturalPhase follows from the containers' runs and restart policies alone.
func (s *State) naturalPhase() v1.PodPhase {
	finished := func(c *Container) bool { return c.exited() && !c.starting && !s.restarts(c) }
	initializing := false
	for _, c := range s.Containers {
		if c.Role == Init && finished(c) && !c.succeeded() {
			return v1.PodFailed
		}
		initializing = initializing || c.Role == Init && c.Running()
	}
	switch {
	case initializing || s.anyRegular(func(c *Container) bool { return c.Current == nil }):
		return v1.PodPending
	case s.anyRegular(func(c *Container) bool { return !finished(c) }):
		return v1.PodRunning
	case s.anyRegular(func(c *Container) bool { return !c.succeeded() }):
		return v1.PodFailed
	}
	return v1.PodSucceeded
}
