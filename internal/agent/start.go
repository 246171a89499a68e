package agent

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/objects"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/agent/pull"
)

// launch is the start of one run of a container. It has its own copy of what it
// needs from the worker's state.
type launch struct {
	*Agent
	spec    podspec.Run
	fields  podspec.Fields
	sandbox lifecycle.Sandbox
	sources *objects.Reader
	events  recorder
	// target is the container whose processes an ephemeral container is to see.
	target string
	// resized is set if the pod's cgroup was made for other resources.
	resized bool
}

func (w *worker) start(ctx context.Context, action lifecycle.Action) {
	c, fields := w.state.Container(action.Container), w.fields()
	l := &launch{
		Agent: w.agent, fields: fields, sandbox: *w.state.Sandbox, sources: w.sources, events: w.recorder(action.Container),
		spec:   podspec.Run{Pod: fields.Pod, Container: lifecycle.SpecIn(fields.Pod, action.Container), Attempt: c.NextAttempt(), Streak: action.Streak},
		target: c.Target, resized: c.Resized(),
	}
	if target := w.state.Container(c.Target); target != nil && target.Running() {
		l.spec.TargetID = target.Current.ID
	}
	w.startup = w.task(ctx, func(ctx context.Context) func() {
		return w.finish(action, lifecycle.Result{Pod: l.spec.Pod, Err: l.run(ctx)})
	})
}

// fail tells the user why the container waits, unless the start was called off.
func (l *launch) fail(ctx context.Context, reason lifecycle.Reason, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	l.events.warn("Failed", "Error: %v", err)
	return &lifecycle.Waiting{Reason: reason, Message: err.Error()}
}

func (l *launch) run(ctx context.Context) error {
	sandbox, err := podspec.Sandbox(l.spec.Pod, l.fields.Node, l.sandbox.Attempt, l.Files.LogDirectory(l.spec.Pod.UID))
	if err != nil {
		return l.fail(ctx, lifecycle.CreateContainerConfigError, err)
	}
	l.spec.Image, err = pull.Ensure(ctx, pull.Request{Images: l.Images, Secrets: l.sources, Pod: l.spec.Pod, Container: l.spec.Container, Sandbox: sandbox, Event: l.events.event})
	if waiting := (*lifecycle.Waiting)(nil); errors.As(err, &waiting) {
		l.events.warn("Failed", "Error: %s", waiting.Reason)
	}
	if err != nil {
		return err
	}
	config, err := l.configure(ctx)
	if err != nil || ctx.Err() != nil {
		return l.fail(ctx, lifecycle.CreateContainerConfigError, err)
	}
	// From here the start is seen through, since a half-made container would count as a failed run.
	id, err := l.create(context.WithoutCancel(ctx), config, sandbox)
	if err != nil {
		return err
	}
	return l.postStart(ctx, id)
}

func (l *launch) configure(ctx context.Context) (config *cri.ContainerConfig, err error) {
	if l.target != "" && l.spec.TargetID == "" {
		return nil, fmt.Errorf("unable to find target container %s", l.target)
	}
	var services []*v1.Service
	if l.Services != nil {
		services = podspec.LinkedServices(l.spec.Pod, l.Services)
	}
	if l.spec.Env, err = podspec.Environment(ctx, l.fields, l.spec.Container, l.sources, services); err != nil {
		return nil, err
	}
	if config, err = podspec.Container(l.spec, l.fields.Node); err != nil {
		return nil, err
	}
	config.Mounts, err = l.Files.ContainerMounts(l.spec, podspec.Hosts(l.spec.Pod, l.fields.PodIP, l.fields.Node.DNS.Domain))
	return config, err
}

func (l *launch) create(ctx context.Context, config *cri.ContainerConfig, sandbox *cri.PodSandboxConfig) (id string, err error) {
	if l.resized {
		err = l.resizeSandbox(ctx, l.sandbox.ID, sandbox.Linux.Resources)
	}
	if err == nil {
		id, err = l.Runtime.CreateContainer(ctx, l.sandbox.ID, config, sandbox)
	}
	if err != nil {
		return "", l.fail(ctx, lifecycle.CreateContainerError, err)
	}
	l.events.note("Created", "Created container: %s", l.spec.Container.Name)
	l.Shortfalls.warnOfLimits(l.events, l.spec.Pod, l.spec.Container)
	if err := l.Runtime.StartContainer(ctx, id); err != nil {
		return "", l.fail(ctx, lifecycle.RunContainerError, err)
	}
	l.events.note("Started", "Started container %s", l.spec.Container.Name)
	return id, nil
}

func (l *launch) postStart(ctx context.Context, id string) error {
	hooks := l.spec.Container.Lifecycle
	if hooks == nil || hooks.PostStart == nil {
		return nil
	}
	err := l.runHook(ctx, probe.Target{Pod: l.spec.Pod, Container: l.spec.Container, ContainerID: id, PodIP: l.fields.PodIP}, hooks.PostStart)
	if err == nil {
		return nil
	}
	l.events.warn(string(lifecycle.FailedPostStartHook), "PostStartHook failed")
	return &lifecycle.Waiting{Reason: lifecycle.PostStartHookError, Message: err.Error()}
}
