package lifecycle

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/timing"
)

// Decide returns what to do about a pod at the time now. It changes nothing.
func Decide(s *State, now time.Time) Plan {
	p := planner{State: s, now: now}
	switch {
	case s.released:
	case s.Stopping():
		p.end()
	case p.expired():
		p.add(Action{Do: Expire, Why: DeadlineExceeded, Message: "Pod was active on the node longer than the specified deadline"})
	default:
		p.run()
	}
	return p.plan
}

type planner struct {
	*State
	now  time.Time
	plan Plan
}

func (p *planner) add(action Action) { p.plan.Actions = append(p.plan.Actions, action) }

// reached says whether t has come. If not, it asks to be woken then.
func (p *planner) reached(t time.Time) bool {
	if !p.now.Before(t) {
		return true
	}
	p.plan.WakeAt = timing.Sooner(p.plan.WakeAt, t)
	return false
}

func (p *planner) idle(j job) bool { return !j.busy && p.reached(j.retryAt) }

func (p *planner) expired() bool {
	limit := p.Pod.Spec.ActiveDeadlineSeconds
	return limit != nil && p.reached(p.startTime.Add(timing.Seconds(*limit)))
}

// run keeps a pod that has not ended as its spec wants it.
func (p *planner) run() {
	if p.volumesDue() && p.idle(p.volumes) {
		p.add(Action{Do: Mount})
	}
	if !p.sandboxReady() {
		p.replaceSandbox()
		return
	}
	for _, c := range p.Containers {
		if c.Running() {
			p.tend(c)
		}
	}
	if p.needsResize() && p.idle(p.resize) && !p.Starting() {
		p.add(Action{Do: Resize})
	} else if p.mounted && !p.sandbox.busy && !p.resize.busy {
		p.startNext()
	}
}

func (p *planner) volumesDue() bool {
	return !p.mounted || p.remount || p.volumes.failures > 0 || !p.refreshAt.IsZero() && p.reached(p.refreshAt)
}

func (p *planner) replaceSandbox() {
	if !p.stopAll() || !p.mounted || !p.idle(p.sandbox) {
		return
	}
	if p.Sandbox == nil {
		p.add(Action{Do: RunSandbox, Why: FirstRun})
		return
	}
	p.add(Action{Do: RunSandbox, Why: SandboxChanged, Message: "Pod sandbox changed, it will be killed and re-created."})
}

// Starting says that a Start is under way.
func (s *State) Starting() bool {
	return slices.ContainsFunc(s.Containers, (*Container).Starting)
}

// startNext starts at most one container: they start one by one, in the spec's order.
func (p *planner) startNext() {
	free := !p.Starting()
	for _, c := range p.wanted() {
		if c.Running() || c.starting || !p.waited(c) || !free {
			continue
		}
		free = false
		action := Action{Do: Start, Container: c.Spec.Name, Why: FirstRun}
		if p.ranHere(c) {
			action.Why, action.Streak = Exited, p.nextStreak(c)
		} else if c.Current != nil {
			action.Why = SandboxChanged
		}
		p.add(action)
	}
}

// wanted lists the containers that should be running by now.
func (s *State) wanted() (wanted []*Container) {
	gate := s.initGate()
	blocked := false
	for _, c := range s.Containers {
		switch {
		case c.Role == Ephemeral:
			// It may be the first to use one of the volumes.
			if c.Current == nil && !s.remount && !s.volumes.busy {
				wanted = append(wanted, c)
			}
		case blocked:
		case c.Role == Init && c != gate:
		case c.Role == Init && !s.ranHere(c), !c.exited(), s.restarts(c):
			wanted = append(wanted, c)
		}
		blocked = blocked || c == gate
	}
	return wanted
}

// initGate is the init container that holds back those after it, or nil once
// the pod is initialized in its present sandbox.
func (s *State) initGate() *Container {
	var gate *Container
	for _, c := range s.Containers {
		if c.Role == Ephemeral {
			break
		}
		if s.ranHere(c) {
			// Whatever came before it has had its turn.
			gate = nil
		}
		passed := s.ranHere(c) && (c.Role == Init && c.succeeded() && !c.again || c.Role == Sidecar && c.started())
		if gate == nil && c.Role != Regular && !passed {
			gate = c
		}
	}
	return gate
}

// restarts applies the restart policy to a container that has exited.
func (s *State) restarts(c *Container) bool {
	switch {
	case c.Role == Ephemeral:
		return false
	case c.Role == Sidecar || c.again:
		return true
	case c.Role == Init && c.succeeded():
		return false
	}
	policy := s.Pod.Spec.RestartPolicy
	return policy != v1.RestartPolicyNever && (policy != v1.RestartPolicyOnFailure || !c.succeeded())
}

// Describe names a pod as the kubelet's messages do.
func Describe(pod *v1.Pod) string { return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID) }
