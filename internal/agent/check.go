package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/timing"
)

// target is the current run of a container, for a probe or a hook.
func (w *worker) target(action lifecycle.Action) probe.Target {
	c := w.state.Container(action.Container)
	return probe.Target{Pod: w.state.Pod, Container: c.Spec, ContainerID: c.Current.ID, PodIP: w.state.PodIP(), Type: action.Probe}
}

func (w *worker) check(ctx context.Context, action lifecycle.Action) {
	target := w.target(action)
	spec := action.Probe.Of(target.Container)
	handler := spec.ProbeHandler
	if handler.Exec != nil {
		handler.Exec = &v1.ExecAction{Command: podspec.Literal(target.Container).ExpandAll(handler.Exec.Command)}
	}
	w.task(ctx, func(ctx context.Context) func() {
		attempt := probe.Attempt{At: time.Now(), ContainerID: target.ContainerID}
		attempt.Result = w.agent.Checker.Check(ctx, target, handler, time.Duration(max(spec.TimeoutSeconds, 1))*time.Second)
		attempt.Duration = time.Since(attempt.At)
		return func() {
			if !w.state.Checked(action, attempt) {
				return
			}
			switch events := w.recorder(action.Container); attempt.Outcome {
			case probe.Failure:
				events.warn("Unhealthy", "%s probe failed: %s", action.Probe, attempt.Output)
			case probe.Unknown:
				events.warn("Unhealthy", "%s probe errored and resulted in unknown state: %s", action.Probe, attempt.Output)
			case probe.Warning:
				events.warn("ProbeWarning", "%s probe warning: %s", action.Probe, attempt.Output)
			}
		}
	})
}

// runHook runs a postStart or preStop hook to its end, or until ctx ends.
func (a *Agent) runHook(ctx context.Context, target probe.Target, hook *v1.LifecycleHandler) error {
	if hook.Sleep != nil {
		await(ctx, nil, timing.Seconds(hook.Sleep.Seconds))
		return nil
	}
	if hook.Exec == nil && hook.HTTPGet == nil {
		return errors.New("cannot run handler: a hook must be exec, httpGet or sleep")
	}
	result := a.Checker.Check(ctx, target, v1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet}, 0)
	if result.Outcome == probe.Success || ctx.Err() != nil {
		return nil
	}
	failed := func(what, cause string) error {
		return fmt.Errorf("%s for Container %q in Pod %q failed - error: %s", what, target.Container.Name, lifecycle.Describe(target.Pod), cause)
	}
	if hook.Exec == nil {
		return failed(fmt.Sprintf("HTTP lifecycle hook (%s)", hook.HTTPGet.Path), result.Output)
	}
	cause := result.Output
	if result.Outcome == probe.Failure {
		cause = fmt.Sprintf("command '%s' exited with %d: , message: %q", strings.Join(hook.Exec.Command, " "), result.ExitCode, result.Output)
	}
	return failed(fmt.Sprintf("Exec lifecycle hook (%v)", hook.Exec.Command), cause)
}
