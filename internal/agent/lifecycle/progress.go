package lifecycle

import (
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/podrefs"
	"github.com/coracle/coracle/internal/timing"
)

// Begin records that an action is under way, so that Decide does not ask for it again.
// Wait, Hasten and Expire are complete with that.
func (s *State) Begin(action Action, now time.Time) {
	c := s.Container(action.Container)
	switch action.Do {
	case Mount:
		s.volumes.busy, s.remount = true, false
	case RunSandbox:
		s.sandbox.busy = true
	case Resize:
		s.resize.busy = true
	case Release:
		s.release.busy = true
	case Expire:
		s.End(Ending{Reason: action.Why, Message: action.Message})
	case Start:
		c.starting, c.sourcesChanged = true, false
	case Wait:
		c.remindedAt, c.waiting = now, &v1.ContainerStateWaiting{Reason: string(action.Why), Message: action.Message}
	case Check:
		c.probes[action.Probe].Busy = true
	case Stop:
		c.stopping, c.again = &stopping{deadline: action.Deadline, inHook: true}, s.replaces(c, action.Why)
	case Hasten:
		c.stopping.deadline = action.Deadline
	case Signal:
		c.stopping.signalled = action.Deadline
	}
}

// Result is how an action ended.
type Result struct {
	// Err of a Start is a *Waiting, unless the start was called off.
	Err error
	// Pod is the allocated pod that a Start or Resize worked from.
	Pod *v1.Pod
	// RunID is the run that a Stop or Signal was for.
	RunID string
	// RefreshAt is when the volumes need another Mount, or zero.
	RefreshAt time.Time
}

// Finish records the end of an action other than a Check.
func (s *State) Finish(action Action, result Result, now time.Time) {
	c, retryAt := s.Container(action.Container), now.Add(s.Scale.Of(retryPeriod))
	switch action.Do {
	case Mount:
		if s.volumes.finish(result.Err, now.Add(s.Scale.Of(timing.Doubling(firstMountRetry, maxMountRetry, s.volumes.failures+1)))) {
			s.mounted, s.refreshAt = true, result.RefreshAt
		} else if s.remount {
			s.volumes.retryAt = time.Time{}
		}
	case RunSandbox:
		s.sandbox.finish(result.Err, retryAt)
	case Release:
		s.released = s.release.finish(result.Err, retryAt)
	case Resize:
		s.finishResize(result, retryAt)
	case Start:
		c.finishStart(result, now)
	case Stop, Signal:
		if c.stopping == nil || c.Current.ID != result.RunID {
			return
		}
		c.stopping.inHook = false
		if action.Do == Signal && result.Err != nil {
			c.stopping.signalled, c.stopping.retryAt = time.Time{}, retryAt
		}
	}
}

func (j *job) finish(err error, retryAt time.Time) (succeeded bool) {
	if err != nil {
		*j = job{failures: j.failures + 1, retryAt: retryAt}
		return false
	}
	*j = job{}
	return true
}

func (s *State) finishResize(result Result, retryAt time.Time) {
	if !s.resize.finish(result.Err, retryAt) {
		s.resizeError = result.Err.Error()
		return
	}
	s.resizeError = ""
	for _, c := range s.Containers {
		if c.ResizesInPlace() {
			c.Applied = SpecIn(result.Pod, c.Spec.Name).Resources
		}
	}
}

func (c *Container) finishStart(result Result, now time.Time) {
	c.starting = false
	spec := SpecIn(result.Pod, c.Spec.Name)
	c.Applied = spec.Resources
	var waiting *Waiting
	if !errors.As(result.Err, &waiting) || spec.Image != c.Spec.Image && waiting.Reason != PostStartHookError {
		c.failure, c.waiting = nil, nil
		return
	}
	count := 1
	if c.failure != nil && c.failure.Reason == waiting.Reason {
		count = c.failure.count + 1
	}
	c.failure = &failure{Waiting: *waiting, image: spec.Image, attempt: c.NextAttempt(), at: now, count: count}
	if c.sourcesChanged && waiting.Reason == CreateContainerConfigError {
		c.failure.at = time.Time{}
	}
	c.waiting = &v1.ContainerStateWaiting{Reason: string(waiting.Reason), Message: waiting.Message}
}

// SpecIn finds a container of any role in a pod, or returns nil.
func SpecIn(pod *v1.Pod, name string) *v1.Container {
	for spec := range podrefs.Containers(&pod.Spec) {
		if spec.Name == name {
			return spec
		}
	}
	return nil
}
