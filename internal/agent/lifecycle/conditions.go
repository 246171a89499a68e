package lifecycle

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/podstatus"
)

func condition(kind v1.PodConditionType, holds bool, reason, message string) v1.PodCondition {
	status := v1.ConditionFalse
	if holds {
		status = v1.ConditionTrue
	}
	return v1.PodCondition{Type: kind, Status: status, Reason: reason, Message: message}
}

// conditions lists those that others wrote, and then the agent's own.
func (s *State) conditions(phase v1.PodPhase, previous *v1.PodStatus, now time.Time) (all []v1.PodCondition) {
	own := s.resizeConditions()
	if s.Ending != nil && s.Ending.Disruption && terminal(phase) {
		own = append(own, condition(v1.DisruptionTarget, true, v1.PodReasonTerminationByKubelet, s.Ending.Message))
	}
	// A pod whose fate is sealed stops being ready before its containers are gone.
	if natural := s.naturalPhase(); !terminal(phase) && terminal(natural) {
		phase = natural
	} else if !terminal(phase) && s.Ending != nil {
		phase = v1.PodFailed
	}
	containersReady := s.containersReady(phase)
	own = append(own,
		condition(v1.PodReadyToStartContainers, s.sandboxReady(), "", ""),
		s.initialized(phase),
		s.podReady(containersReady),
		containersReady,
		condition(v1.PodScheduled, true, "", ""))
	for i := range own {
		c := &own[i]
		c.ObservedGeneration, c.LastTransitionTime = s.Pod.Generation, stamp(now)
		for _, earlier := range []*v1.PodStatus{&s.Pod.Status, previous} {
			if old := podstatus.Condition(earlier, c.Type); old != nil {
				c.LastTransitionTime = stamp(now)
				if old.Status == c.Status && !old.LastTransitionTime.IsZero() {
					c.LastTransitionTime = old.LastTransitionTime
				}
			}
		}
		if isResize(*c) {
			c.LastProbeTime = c.LastTransitionTime
		}
	}
	for _, c := range s.Pod.Status.Conditions {
		if podstatus.Condition(&v1.PodStatus{Conditions: own}, c.Type) == nil && !isResize(c) {
			all = append(all, c)
		}
	}
	return append(all, own...)
}

func isResize(c v1.PodCondition) bool {
	return c.Type == v1.PodResizePending || c.Type == v1.PodResizeInProgress
}

func (s *State) resizeConditions() (conditions []v1.PodCondition) {
	if s.Stopping() {
		return nil
	}
	if s.Pending != nil && s.WantsResize() {
		conditions = append(conditions, condition(v1.PodResizePending, true, s.Pending.Reason, s.Pending.Message))
	}
	if s.Resizing() {
		progress := condition(v1.PodResizeInProgress, true, "", s.resizeError)
		if s.resizeError != "" {
			progress.Reason = v1.PodReasonError
		}
		conditions = append(conditions, progress)
	}
	return conditions
}

func (s *State) names(is func(*Container) bool) (names []string) {
	for _, c := range s.Containers {
		if is(c) {
			names = append(names, c.Spec.Name)
		}
	}
	return names
}

// initialized stays true once it is, even while init containers run again in a new sandbox.
func (s *State) initialized(phase v1.PodPhase) v1.PodCondition {
	if phase == v1.PodSucceeded {
		return condition(v1.PodInitialized, true, "PodCompleted", "")
	}
	incomplete := s.names(func(c *Container) bool { return c.Role == Init && !c.succeeded() || c.Role == Sidecar && !c.started() })
	if len(incomplete) == 0 || s.anyRegular(func(c *Container) bool { return c.Current != nil }) {
		return condition(v1.PodInitialized, true, "", "")
	}
	return condition(v1.PodInitialized, false, "ContainersNotInitialized", fmt.Sprint("containers with incomplete status: ", incomplete))
}

func (s *State) containersReady(phase v1.PodPhase) v1.PodCondition {
	switch phase {
	case v1.PodSucceeded:
		return condition(v1.ContainersReady, false, "PodCompleted", "")
	case v1.PodFailed:
		return condition(v1.ContainersReady, false, "PodFailed", "")
	}
	if unready := s.names(func(c *Container) bool { return (c.Role == Sidecar || c.Role == Regular) && !c.ready() }); len(unready) > 0 {
		return condition(v1.ContainersReady, false, "ContainersNotReady", fmt.Sprint("containers with unready status: ", unready))
	}
	return condition(v1.ContainersReady, true, "", "")
}

func (s *State) podReady(containers v1.PodCondition) v1.PodCondition {
	if containers.Status != v1.ConditionTrue {
		return condition(v1.PodReady, false, containers.Reason, containers.Message)
	}
	var closed []string
	for _, gate := range s.Pod.Spec.ReadinessGates {
		switch c := podstatus.Condition(&s.Pod.Status, gate.ConditionType); {
		case c == nil:
			closed = append(closed, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		case c.Status != v1.ConditionTrue:
			closed = append(closed, fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %v`, gate.ConditionType, c.Status))
		}
	}
	if len(closed) > 0 {
		return condition(v1.PodReady, false, "ReadinessGatesNotReady", strings.Join(closed, ", "))
	}
	return condition(v1.PodReady, true, "", "")
}
