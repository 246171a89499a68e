package agent

import (
	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
)

// Shortfalls are what a node cannot do for its pods, mostly for want of root. Each earns a pod that it touches an event.
type Shortfalls struct {
	// Unenforced are the resources whose limits have no effect.
	Unenforced []v1.ResourceName
	// OneID says that containers have no user but root.
	OneID bool
}

func (s Shortfalls) warnOfLimits(events recorder, pod *v1.Pod, c *v1.Container) {
	for _, name := range s.Unenforced {
		_, limited := c.Resources.Limits[name]
		if !limited && pod.Spec.Resources != nil {
			_, limited = pod.Spec.Resources.Limits[name]
		}
		if limited {
			events.warn("LimitNotEnforced", "resources.limits.%s is not enforced, because the node has no %[1]s cgroup controller; for the remedy run: coracle doctor", name)
		}
	}
}

const oneIDMessage = "The container failed on a node that has no user but root. If its log shows that chown, setuid or setgroups " +
	"was refused, as with nginx, it needs subordinate ids; for the remedy run: coracle doctor"

// explains says, once for each run, that it has failed by itself and that having one id may be why.
func (s Shortfalls) explains(known, run *lifecycle.Run) bool {
	const firstSignalCode = 128
	news := known == nil || run.Attempt > known.Attempt || run.ID == known.ID && !known.Exited
	return s.OneID && news && run.Exited && run.ExitCode > 0 && run.ExitCode < firstSignalCode
}
