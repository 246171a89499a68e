package simulated

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/inventory"
)

// killedCode is the exit code after SIGKILL.
const killedCode = 137

type container = inventory.Container[containerOwn]

type containerOwn struct {
	mu     sync.Mutex
	script script
	timer  *time.Timer
	// askedAt is when it got its stop signal.
	askedAt time.Time
}

// exitAt replaces the container's timer. A zero time leaves it none.
func (c *containerOwn) exitAt(when time.Time, exit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
	if !when.IsZero() {
		c.timer = time.AfterFunc(time.Until(when), exit)
	}
}

// CreateContainer implements runtime.Runtime.
func (r *Runtime) CreateContainer(ctx context.Context, sandboxID string, config *cri.ContainerConfig, _ *cri.PodSandboxConfig) (string, error) {
	s, err := r.ReadySandbox(sandboxID)
	if err != nil {
		return "", err
	}
	pod, err := r.podOf(s)
	if err != nil {
		return "", err
	}
	script, err := scriptOf(pod, config.Metadata.Name)
	if err != nil {
		return "", err
	}
	if script.startDelay > 0 {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(script.startDelay):
		}
	}
	status := inventory.NewStatus(inventory.NewID(), config, time.Now().UnixNano())
	c := inventory.NewContainer[containerOwn](s, status)
	c.Own.script = script
	return c.ID, r.AddContainer(c)
}

func (r *Runtime) podOf(s *sandbox) (*v1.Pod, error) {
	name := s.Status().Metadata
	return r.pod(name.Namespace, name.Name)
}

// StartContainer implements runtime.Runtime.
func (r *Runtime) StartContainer(_ context.Context, id string) error {
	c, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_CREATED)
	if err != nil {
		return err
	}
	s, err := r.ReadySandbox(c.SandboxID)
	if err != nil {
		return err
	}
	c.MarkStarted(time.Now().UnixNano())
	pod, err := r.podOf(s)
	if err == nil {
		r.follow(c, pod)
	}
	return nil // a pod that is gone is about to be stopped
}

// PodChanged has a pod's running containers follow its annotations as they are now.
func (r *Runtime) PodChanged(pod *v1.Pod) {
	for _, s := range r.OfPod(string(pod.UID)) {
		for _, c := range r.ContainersOf(s) {
			if c.Running() {
				r.follow(c, pod)
			}
		}
	}
}

func (r *Runtime) follow(c *container, pod *v1.Pod) {
	status := c.Status()
	script, _ := scriptOf(pod, status.Metadata.Name)
	c.Own.mu.Lock()
	c.Own.script = script
	c.Own.mu.Unlock()
	var end time.Time
	if script.exitAfter != never {
		end = time.Unix(0, status.StartedAt).Add(script.exitAfter)
	}
	c.Own.exitAt(end, func() { r.exit(c, script.exitCode) })
}

func (r *Runtime) exit(c *container, code int32) {
	if c.Running() {
		c.Own.exitAt(time.Time{}, nil)
		c.MarkExited(inventory.Exit{At: time.Now().UnixNano(), Code: code})
		r.Changed(c.PodUID)
	}
}

// StopContainer implements runtime.Runtime.
func (r *Runtime) StopContainer(ctx context.Context, id string, timeout int64) error {
	c, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_RUNNING)
	if err != nil {
		return nil
	}
	c.Own.mu.Lock()
	if c.Own.askedAt.IsZero() {
		c.Own.askedAt = time.Now()
	}
	wait, code := time.Until(c.Own.askedAt.Add(c.Own.script.stopDelay)), int32(0)
	c.Own.mu.Unlock()
	if timeout <= 0 || wait.Seconds() > float64(timeout) {
		wait, code = time.Duration(timeout)*time.Second, killedCode
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.Exited():
	case <-time.After(wait):
		r.exit(c, code)
	}
	return nil
}

// RemoveContainer implements runtime.Runtime.
func (r *Runtime) RemoveContainer(_ context.Context, id string) error {
	if c, err := r.Container(id); err == nil {
		r.exit(c, killedCode)
		r.ForgetContainer(c)
	}
	return nil
}

// UpdateContainerResources implements runtime.Runtime.
func (r *Runtime) UpdateContainerResources(_ context.Context, id string, resources *cri.ContainerResources) error {
	c, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_RUNNING)
	if err == nil {
		c.Update(func(status *cri.ContainerStatus) { status.Resources = resources })
	}
	return err
}

// Health is what probes of a container find.
type Health struct {
	Live, Ready bool
	// ReadyAt is when a container that is not ready will be, if ever.
	ReadyAt time.Time
}

// HealthOf says how a pod's container that started at this time is now.
func HealthOf(pod *v1.Pod, container string, startedAt, now time.Time) Health {
	script, _ := scriptOf(pod, container)
	health := Health{Live: script.live}
	if script.readyAfter != never {
		health.ReadyAt = startedAt.Add(script.readyAfter)
		health.Ready = !now.Before(health.ReadyAt)
	}
	return health
}
