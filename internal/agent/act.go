package agent

import (
	"context"
	"errors"
	"time"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/agent/pull"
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
		w.remind(ctx, action)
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

func (w *worker) remind(ctx context.Context, action lifecycle.Action) {
	events, c := w.recorder(action.Container), w.state.Container(action.Container)
	if action.Why == lifecycle.CrashLoopBackOff {
		events.warn("BackOff", "Back-off restarting failed container %s in pod %s", c.Spec.Name, lifecycle.Describe(w.state.Pod))
		return
	}
	// The back-off spares the registry. It does not hold back an image that has come by another way.
	spec := c.Spec
	w.task(ctx, func(ctx context.Context) func() {
		if pull.Needless(ctx, w.agent.Images, spec) {
			return c.ImageArrived
		}
		events.note("BackOff", "Back-off pulling image %q", spec.Image)
		events.warn("Failed", "Error: %s", action.Why)
		return func() {}
	})
}
