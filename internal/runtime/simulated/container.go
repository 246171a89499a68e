package simulated

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/runtime/inventory"
)

// killedCode is the exit code after SIGKILL.
const killedCode = 137

type container = inventory.Container[containerOwn]

type containerOwn struct {
	mu      sync.Mutex
	script  script
	timer   *time.Timer
	resting bool
	// askedAt is when it got its stop signal.
	askedAt time.Time
}

// rest ends the container's waiting for its next change.
func (c *containerOwn) rest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resting = true
	if c.timer != nil {
		c.timer.Stop()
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
	if script.readyAfter != 0 {
		status.Reason = runtime.NotReady
	}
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
	if pod, err := r.podOf(s); err == nil { // a pod that is gone is about to be stopped
		_ = r.follow(c, pod) // its creation checked the annotations
	}
	return nil
}

// PodChanged has a pod's running containers follow its annotations as they are now.
// The error names those that it cannot follow.
func (r *Runtime) PodChanged(pod *v1.Pod) (err error) {
	for _, s := range r.OfPod(string(pod.UID)) {
		for _, c := range r.ContainersOf(s) {
			if c.Running() {
				err = cmp.Or(err, r.follow(c, pod))
			}
		}
	}
	return err
}

func (r *Runtime) follow(c *container, pod *v1.Pod) error {
	script, err := scriptOf(pod, c.Status().Metadata.Name)
	c.Own.mu.Lock()
	c.Own.script = script
	c.Own.mu.Unlock()
	r.advance(c)
	return err
}

// advance brings a running container up to its script, and sets the timer for its next change.
func (r *Runtime) advance(c *container) {
	c.Own.mu.Lock()
	script, age := c.Own.script, time.Since(time.Unix(0, c.Status().StartedAt))
	reached := func(mark time.Duration) bool { return mark != never && age >= mark }
	if c.Own.timer != nil {
		c.Own.timer.Stop()
	}
	ahead := slices.DeleteFunc([]time.Duration{script.readyAfter, script.exitAfter}, func(mark time.Duration) bool { return mark <= age })
	if len(ahead) > 0 && !c.Own.resting {
		c.Own.timer = time.AfterFunc(slices.Min(ahead)-age, func() { r.advance(c) })
	}
	reason := runtime.NotReady
	if reached(script.readyAfter) {
		reason = ""
	}
	changed := !c.Own.resting && c.Status().Reason != reason
	if changed {
		c.Update(func(status *cri.ContainerStatus) { status.Reason = reason })
	}
	c.Own.mu.Unlock()
	if reached(script.exitAfter) {
		r.exit(c, script.exitCode)
	} else if changed {
		r.Changed(c.PodUID)
	}
}

func (r *Runtime) exit(c *container, code int32) {
	if c.Running() {
		c.Own.rest()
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
func (r *Runtime) Health(id string) (live, ready bool) {
	c, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_RUNNING)
	if err != nil {
		return false, false
	}
	c.Own.mu.Lock()
	defer c.Own.mu.Unlock()
	return c.Own.script.live, c.Status().Reason != runtime.NotReady
}
