package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/probe"
)

func (p *podCase) crashed(c container) {
	run := c.lastRun()
	switch killer := p.killingProbe(c); {
	case run.Reason == "OOMKilled":
		p.outOfMemory(c)
	case killer != "":
		p.is(KilledByProbe, "had its %s killed, because its %s probe kept failing", c, strings.ToLower(string(killer)))
		p.then("If the app is only slow to start, give it a startup probe that allows for that.")
	case run.Reason == "StartError" || run.Reason == "ContainerCannotRun":
		p.is(CannotStart, "cannot run the command of its %s: %s", c, run.Message)
	case run.ExitCode == 0:
		p.is(Crashing, "is not Ready, because its %s has exited with code 0", c)
		if p.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
			p.then("restartPolicy Always restarts even a success. Keep the process in the foreground, or run it as a Job.")
		}
	default:
		p.is(Crashing, "is failing, because its %s exits with code %d%s", c, run.ExitCode, exitMeaning(run.ExitCode))
	}
	p.show("Last run of "+c.Name, "It ended at %s with code %d (%s), after %s.",
		when(run.FinishedAt.Time, p.v.Now), run.ExitCode, run.Reason, count(c.status.RestartCount, "restart"))
	if run.Message != "" && p.Cause != CannotStart {
		p.show("Last run of "+c.Name, "Its termination message: %s", strings.TrimSpace(run.Message))
	}
	p.quoted = append(p.quoted, "BackOff", "Failed")
	p.showLogs(c) // while it waits, its latest run is the one that ended
}

func (p *podCase) outOfMemory(c container) {
	if limit, limited := c.Resources.Limits[corev1.ResourceMemory]; limited {
		p.is(OutOfMemory, "had its %s killed for running out of memory, with a limit of %s", c, &limit)
		p.then("Raise resources.limits.memory, or have it use less.")
		return
	}
	p.is(OutOfMemory, "had its %s killed because the pod or its node ran out of memory; it has no limit of its own", c)
	p.then("Give it a memory request that matches its use, so that it is placed where there is room.")
}

// killingProbe returns the probe that ended the container's last run, if one did.
func (p *podCase) killingProbe(c container) probe.Type {
	for _, event := range slices.Backward(p.events) {
		for _, kind := range probe.Types() {
			killed := strings.HasPrefix(event.Message, fmt.Sprintf("Container %s failed %s probe", c.Name, strings.ToLower(string(kind))))
			if killed && c.inLastRun(event) {
				return kind
			}
		}
	}
	return ""
}

// inLastRun says whether an event that a run has at most once was last seen in the run that ended last.
// Times are in whole seconds, and one second can hold the end of a run and the start of the next.
// An event of a run's first second is its own if the runs before it are too few to account for the count.
func (c container) inLastRun(event *corev1.Event) bool {
	run, earlierRuns := c.lastRun(), c.status.RestartCount
	if c.status.State.Running != nil {
		earlierRuns--
	}
	seen := lastSeen(event).Truncate(time.Second)
	if seen.Equal(run.StartedAt.Time) {
		return occurrences(event) > earlierRuns
	}
	// A later sighting is the running container's, and it takes another to leave one for the last run.
	return seen.After(run.StartedAt.Time) && (!seen.After(run.FinishedAt.Time) || occurrences(event) > earlierRuns+1)
}

func exitMeaning(code int32) string {
	return map[int32]string{
		126: ", which a shell gives for a file that it cannot run",
		127: ", which a shell gives for a command that it cannot find",
		137: ", which means that it was killed by SIGKILL",
		139: ", which means a segmentation fault",
		143: ", which means that it was ended by SIGTERM",
	}[code]
}

func (p *podCase) nextRestart(c container) {
	run := c.lastRun()
	policy := p.pod.Spec.RestartPolicy
	if c.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*c.RestartPolicy)
	}
	if len(c.RestartPolicyRules) > 0 {
		p.v.Gap("The restartPolicyRules of %s are not modelled.", c)
		return
	}
	if policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && run.ExitCode == 0 {
		p.then("It is not restarted, because its restartPolicy is %s.", policy)
		return
	}
	// The node's message is the only place where the API holds the length of the back-off.
	if waiting := c.status.State.Waiting; waiting != nil {
		if match := regexp.MustCompile(`back-off (\S+) restarting`).FindStringSubmatch(waiting.Message); match != nil {
			if wait, err := time.ParseDuration(match[1]); err == nil {
				p.then("The next restart is due at %s. The wait doubles with each failure, up to %s.",
					when(run.FinishedAt.Add(wait), p.v.Now), span(p.backOff(100)))
				return
			}
		}
	}
	p.then("It restarts by %s at the latest.", when(run.FinishedAt.Add(p.backOff(int(c.status.RestartCount))), p.v.Now))
}

// recallRestarts tells of the ends of earlier runs of containers that run now.
func (p *podCase) recallRestarts() {
	for _, c := range containersOf(p.pod) {
		run := c.status.LastTerminationState.Terminated
		if run == nil || c.status.State.Running == nil {
			continue
		}
		how := fmt.Sprintf("with code %d (%s)", run.ExitCode, run.Reason)
		if killer := p.killingProbe(c); killer != "" {
			how = fmt.Sprintf("because its %s probe failed", strings.ToLower(string(killer)))
		}
		p.History = append(p.History, fmt.Sprintf("The %s has had %s. Its last run ended at %s %s.",
			c, count(c.status.RestartCount, "restart"), when(run.FinishedAt.Time, p.v.Now), how))
	}
}
