package lifecycle

import (
	"fmt"
	"time"

	"github.com/coracle/coracle/internal/timing"
)

// Upstream's timers. They are divided by the time scale.
const (
	firstBackOff = 10 * time.Second
	maxBackOff   = 5 * time.Minute
	// A container that ran for backOffReset has its back-off forgotten.
	backOffReset = 2 * maxBackOff
	// retryPeriod is how often the kubelet looks again at a pod in trouble, on
	// average, and so how fast the counts of its events rise.
	retryPeriod = 12500 * time.Millisecond
	// A crash shows for noticeDelay before it gives way to its back-off.
	noticeDelay = time.Second

	firstMountRetry = 500 * time.Millisecond
	maxMountRetry   = 2*time.Minute + 2*time.Second
)

// streak is how many restarts in a row count against a container that has exited.
func (s *State) streak(c *Container) int {
	run := c.Current
	// A run that could not start has the epoch as its start.
	ranLong := run.StartedAt.Unix() > 0 && run.FinishedAt.Sub(run.StartedAt) > s.Scale.Of(backOffReset)
	if !s.ranHere(c) || ranLong || run.SpecImage != c.Spec.Image || c.Resized() {
		return 0
	}
	return run.Streak
}

func (s *State) nextStreak(c *Container) int {
	if c.again && c.Previous == nil {
		return 0
	}
	return s.streak(c) + 1
}

// replacedAtOnce follows the kubelet, which settles on restarting a container that
// it stops before the container is dead, and so counts the back-off from the exit
// before. A container that fails its probes slowly enough never waits.
func (s *State) replacedAtOnce(c *Container) bool {
	return c.again && (c.Previous == nil || c.Current.FinishedAt.Sub(c.Previous.FinishedAt) >= s.BackOff(s.streak(c)))
}

func (s *State) BackOff(failures int) time.Duration {
	return s.Scale.Of(timing.Doubling(firstBackOff, maxBackOff, failures))
}

// ImageArrived ends a back-off from pulling.
func (c *Container) ImageArrived() { c.failure = nil }

// waited says whether a container's back-off is over. Until then it reminds the user.
func (p *planner) waited(c *Container) bool {
	if f := c.failure; f != nil && f.attempt == c.NextAttempt() {
		if f.Reason != ErrImagePull {
			return p.reached(f.at.Add(p.Scale.Of(retryPeriod)))
		}
		return p.backOff(c, f.at, f.count, ImagePullBackOff, func(time.Duration) string {
			return fmt.Sprintf("Back-off pulling image %q: %s: %s", c.Spec.Image, f.Reason, f.Message)
		})
	}
	return c.Current == nil || p.replacedAtOnce(c) || p.backOff(c, c.Current.FinishedAt, p.streak(c), CrashLoopBackOff, func(wait time.Duration) string {
		return fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", wait, c.Spec.Name, Describe(p.Pod))
	})
}

func (p *planner) backOff(c *Container, from time.Time, failures int, why Reason, message func(time.Duration) string) (over bool) {
	wait := p.BackOff(failures)
	if wait == 0 || p.reached(from.Add(wait)) {
		return true
	}
	remindAt := from
	switch {
	case !c.remindedAt.Before(from):
		remindAt = c.remindedAt.Add(p.Scale.Of(retryPeriod))
	case why == ImagePullBackOff:
		remindAt = from.Add(p.Scale.Of(retryPeriod))
	case !c.again:
		remindAt = from.Add(p.Scale.Of(noticeDelay))
	}
	if p.reached(remindAt) {
		p.add(Action{Do: Wait, Container: c.Spec.Name, Why: why, Message: message(wait)})
	}
	return false
}
