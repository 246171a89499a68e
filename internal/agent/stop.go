package agent

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent/lifecycle"
)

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
	events, free := w.recorder(""), w.vacate
	// An evicted pod also gives up its logs and writable layers, which may be why it had to go.
	if ending := w.state.Ending; ending != nil && ending.Reason == lifecycle.Evicted {
		free = w.erase
	}
	w.task(ctx, func(ctx context.Context) func() {
		err := free(ctx)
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

// vacate frees the pod's address and volumes, and keeps its logs.
func (w *worker) vacate(ctx context.Context) error {
	if err := w.eachSandbox(ctx, w.agent.Runtime.StopPodSandbox); err != nil {
		return err
	}
	return w.agent.Files.Unmount(w.uid)
}

// erase leaves nothing of the pod on the node.
func (w *worker) erase(ctx context.Context) error {
	if err := w.eachSandbox(ctx, w.agent.Runtime.RemovePodSandbox); err != nil {
		return err
	}
	return w.agent.Files.Remove(w.uid)
}
