package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/agent/probe"
)

// act carries out one action, or sets it going.
func (w *worker) act(ctx context.Context, action lifecycle.Action) {
	switch action.Do {
	case lifecycle.Mount:
		w.mount(ctx, action)
	case lifecycle.RunSandbox:
		w.runSandbox(ctx, action)
	case lifecycle.Start:
		w.start(ctx, action)
	case lifecycle.Wait:
		w.remind(action)
	case lifecycle.Check:
		w.check(ctx, action)
	case lifecycle.Resize:
		w.resize(ctx, action)
	case lifecycle.Stop:
		w.stop(ctx, action)
	case lifecycle.Signal:
		w.signal(ctx, action)
	case lifecycle.Expire:
		w.recorder("").note(string(action.Why), "%s", action.Message)
	case lifecycle.Release:
		w.release(ctx, action)
	case lifecycle.Hasten:
		// Begin has moved the deadline, and a Signal follows when it is due.
	}
}

// finish is a task's way to end an action that has changed something in the runtime.
func (w *worker) finish(action lifecycle.Action, result lifecycle.Result) func() {
	return func() {
		w.state.Finish(action, result, time.Now())
		w.stale = true
	}
}

func (w *worker) fields() podspec.Fields {
	return podspec.Fields{Pod: w.state.Allocated(), PodIP: w.state.PodIP(), Node: w.agent.podNode()}
}

func (w *worker) mount(ctx context.Context, action lifecycle.Action) {
	fields, events := w.fields(), w.recorder("")
	w.mounting = w.task(ctx, func(ctx context.Context) func() {
		refreshAt, err := w.agent.Files.Mount(ctx, fields, w.sources)
		var ending *lifecycle.Ending
		if !errors.As(err, &ending) && ctx.Err() == nil {
			for _, failure := range split(err) {
				events.warn("FailedMount", "%v", failure)
			}
		}
		return func() {
			w.state.Finish(action, lifecycle.Result{Err: err, RefreshAt: refreshAt}, time.Now())
			if ending != nil {
				w.end(*ending)
			}
		}
	})
}

// split undoes errors.Join.
func split(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if err == nil {
		return nil
	}
	return []error{err}
}

func (w *worker) runSandbox(ctx context.Context, action lifecycle.Action) {
	fields, events, attempt := w.fields(), w.recorder(""), uint32(0)
	if old := w.state.Sandbox; old != nil {
		attempt = old.Attempt + 1
		events.note(string(action.Why), "%s", action.Message)
	}
	_, warnings := fields.Node.DNS.Config(fields.Pod)
	for _, warning := range warnings {
		events.warn("DNSConfigForming", "%s", warning)
	}
	w.task(ctx, func(ctx context.Context) func() {
		rt := w.agent.Runtime
		config, err := podspec.Sandbox(fields.Pod, fields.Node, attempt, w.agent.Files.LogDirectory(w.uid))
		if err == nil {
			err = w.eachSandbox(ctx, rt.StopPodSandbox)
		}
		if err == nil {
			_, err = rt.RunPodSandbox(ctx, config, "")
		}
		if err != nil && ctx.Err() == nil {
			events.warn("FailedCreatePodSandBox", "Failed to create pod sandbox: %v", err)
		}
		return func() {
			w.finish(action, lifecycle.Result{Err: err})()
			w.newSandbox = true
		}
	})
}

func (w *worker) remind(action lifecycle.Action) {
	events, c := w.recorder(action.Container), w.state.Container(action.Container)
	if action.Why == lifecycle.CrashLoopBackOff {
		events.warn("BackOff", "Back-off restarting failed container %s in pod %s", c.Spec.Name, lifecycle.Describe(w.state.Pod))
		return
	}
	events.note("BackOff", "Back-off pulling image %q", c.Spec.Image)
	events.warn("Failed", "Error: %s", action.Why)
}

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
	var what string
	switch {
	case hook.Sleep != nil:
		await(ctx, nil, lifecycle.Seconds(hook.Sleep.Seconds))
		return nil
	case hook.Exec != nil:
		what = fmt.Sprintf("Exec lifecycle hook (%v)", hook.Exec.Command)
	case hook.HTTPGet != nil:
		what = fmt.Sprintf("HTTP lifecycle hook (%s)", hook.HTTPGet.Path)
	default:
		return errors.New("cannot run handler: a hook must be exec, httpGet or sleep")
	}
	result := a.Checker.Check(ctx, target, v1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet}, 0)
	if result.Outcome == probe.Success || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("%s for Container %q in Pod %q failed - message: %q", what, target.Container.Name, lifecycle.Describe(target.Pod), result.Output)
}

func (w *worker) stop(ctx context.Context, action lifecycle.Action) {
	target, events := w.target(action), w.recorder(action.Container)
	events.note("Killing", "%s", action.Message)
	result, hooks := lifecycle.Result{RunID: target.ContainerID}, target.Container.Lifecycle
	if hooks == nil || hooks.PreStop == nil || !action.Deadline.After(time.Now()) {
		w.state.Finish(action, result, time.Now())
		return
	}
	if w.hooks == nil {
		w.hooks = map[string]context.CancelFunc{}
	}
	callOff(w.hooks[action.Container])
	w.hooks[action.Container] = w.task(ctx, func(ctx context.Context) func() {
		if err := w.agent.runHook(ctx, target, hooks.PreStop); err != nil {
			events.warn("FailedPreStopHook", "PreStopHook failed")
			klog.FromContext(ctx).Info("A preStop hook failed", "cause", err)
		}
		return w.finish(action, result)
	})
}

func (w *worker) signal(ctx context.Context, action lifecycle.Action) {
	id, events, hook := w.target(action).ContainerID, w.recorder(""), w.hooks[action.Container]
	w.task(ctx, func(ctx context.Context) func() {
		// A hook that has overrun the grace period goes on for as long as its container.
		defer callOff(hook)
		err := w.agent.Runtime.StopContainer(ctx, id, action.Timeout(time.Now()))
		if err != nil && ctx.Err() == nil {
			events.warn("FailedKillPod", "error killing pod: failed to stop container %q: %v", action.Container, err)
		}
		return w.finish(action, lifecycle.Result{Err: err, RunID: id})
	})
}

func (w *worker) release(ctx context.Context, action lifecycle.Action) {
	for _, hook := range w.hooks {
		hook()
	}
	events := w.recorder("")
	w.task(ctx, func(ctx context.Context) func() {
		err := w.eachSandbox(ctx, w.agent.Runtime.StopPodSandbox)
		if err == nil {
			err = w.agent.Files.Unmount(w.uid)
		}
		if err != nil && ctx.Err() == nil {
			events.warn("FailedKillPod", "error killing pod: %v", err)
		}
		return func() {
			if w.finish(action, lifecycle.Result{Err: err})(); err == nil {
				w.sources.Close()
				w.agent.ledger.release(w.uid)
				close(w.released)
			}
		}
	})
}
