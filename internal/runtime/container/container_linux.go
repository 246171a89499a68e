package container

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/inventory"
	"github.com/coracle/coracle/internal/runtime/keeper"
)

// containerOwn is this runtime's part of a container.
type containerOwn struct {
	// changing is held to start, resize or remove the container.
	changing sync.Mutex
	cgroup   string
	pid      atomic.Int64
	// asked says that the stop signal has been sent. Many programs take a second one as an order to abort.
	asked atomic.Bool
}

func newContainer(in *sandbox, status *cri.ContainerStatus) *container {
	c := inventory.NewContainer[containerOwn](in, status)
	c.Own.cgroup = containerCgroup(in, status.Id)
	return c
}

func containerCgroup(in *sandbox, id string) string { return path.Join(in.Own.cgroup(), id) }

// CreateContainer implements runtime.Runtime.
func (r *Runtime) CreateContainer(_ context.Context, sandboxID string, config *cri.ContainerConfig, _ *cri.PodSandboxConfig) (string, error) {
	s, err := r.ReadySandbox(sandboxID)
	if err != nil {
		return "", err
	}
	s.Own.changing.RLock()
	defer s.Own.changing.RUnlock()
	id := inventory.NewID()
	d := &draft{Runtime: r, id: id, sandbox: s, config: config, cgroup: containerCgroup(s, id), security: config.GetLinux().GetSecurityContext()}
	status, err := d.create()
	if err == nil {
		err = r.AddContainer(newContainer(s, status))
	}
	if err != nil {
		return "", errors.Join(err, r.discard(id), removeCgroup(d.cgroup))
	}
	return id, nil
}

func (d *draft) create() (_ *cri.ContainerStatus, err error) {
	if err := d.makeDirs(d.id); err != nil {
		return nil, err
	}
	if d.image, err = d.images.Hold(d.config.GetImage().GetImage(), d.layout.Kept(d.id)); err != nil {
		return nil, err
	}
	if err := d.mountRootfs(d.id, d.image.Layers); err != nil {
		return nil, err
	}
	spec, err := d.spec()
	if err != nil {
		return nil, fmt.Errorf("failed to generate container %q spec: %w", d.id, err)
	}
	spec.Log = filepath.Join(d.sandbox.Own.config().LogDirectory, d.config.LogPath)
	status := inventory.NewStatus(d.id, d.config, time.Now().UnixNano())
	status.LogPath, status.User, status.ImageId, status.ImageRef = spec.Log, userOf(spec.Command), d.image.ID, d.image.ID
	if len(d.image.Digests) > 0 {
		status.ImageRef = d.image.Digests[0]
	}
	if status.StopSignal, err = stopSignal(d.config.StopSignal, d.image.Config.StopSignal); err != nil {
		return nil, err
	}
	if err := makeContainerCgroup(d.cgroup, d.config.GetLinux().GetResources()); err != nil {
		return nil, err
	}
	return status, errors.Join(d.layout.WriteSpec(d.id, spec), d.saveContainer(d.sandbox.ID, status))
}

func (r *Runtime) saveContainer(sandboxID string, status *cri.ContainerStatus) error {
	if status.State != cri.ContainerState_CONTAINER_CREATED { // the rest is the keeper's to record
		status = proto.CloneOf(status)
		status.State = cri.ContainerState_CONTAINER_CREATED
	}
	return r.save(status.Id, record{Container: &containerRecord{SandboxID: sandboxID, Status: status}})
}

// StartContainer implements runtime.Runtime.
func (r *Runtime) StartContainer(ctx context.Context, id string) error {
	c, err := r.Container(id)
	if err != nil {
		return err
	}
	c.Own.changing.Lock()
	defer c.Own.changing.Unlock()
	if _, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_CREATED); err != nil {
		return err
	}
	// The keeper would go on without us, and we would not know that the container runs.
	state, err := r.keeper.Start(context.WithoutCancel(ctx), id)
	if err != nil {
		return err
	}
	observe(c, state)
	if state.StartError != "" {
		return errors.New(state.StartError)
	}
	return nil
}

// StopContainer implements runtime.Runtime.
func (r *Runtime) StopContainer(ctx context.Context, id string, timeout int64) error {
	c, err := r.Container(id)
	if err != nil {
		return nil
	}
	c.Own.changing.Lock() // waits out a start
	running := c.Running()
	c.Own.changing.Unlock()
	if !running {
		return nil
	}
	if timeout > 0 && !c.Own.asked.Swap(true) {
		if err := r.keeper.Signal(ctx, id, signalNumber(c.Status().StopSignal)); err != nil {
			c.Own.asked.Store(false)
			return err
		}
	}
	const century = 100 * 365 * 24 * 60 * 60 // seconds; a Duration holds only three
	grace := time.After(time.Duration(min(timeout, century)) * time.Second)
	for {
		select {
		case <-c.Exited():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-grace:
			if err := r.keeper.Signal(ctx, id, unix.SIGKILL); err != nil {
				return err
			}
		}
	}
}

// RemoveContainer implements runtime.Runtime.
func (r *Runtime) RemoveContainer(ctx context.Context, id string) error {
	c, err := r.Container(id)
	if err != nil {
		return nil
	}
	if err := r.StopContainer(ctx, id, 0); err != nil {
		return err
	}
	c.Own.changing.Lock()
	defer c.Own.changing.Unlock()
	if err := errors.Join(keeper.RemoveLog(c.Status().LogPath), removeCgroup(c.Own.cgroup), r.discard(id)); err != nil {
		return fmt.Errorf("remove container %s: %w", id, err)
	}
	r.ForgetContainer(c)
	return nil
}

// UpdateContainerResources implements runtime.Runtime.
func (r *Runtime) UpdateContainerResources(_ context.Context, id string, resources *cri.ContainerResources) error {
	c, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_RUNNING)
	if err != nil {
		return err
	}
	c.Own.changing.Lock()
	defer c.Own.changing.Unlock()
	if err := resizeCgroup(c.Own.cgroup, resources.GetLinux()); err != nil {
		return err
	}
	c.Update(func(status *cri.ContainerStatus) { status.Resources = resources })
	return r.saveContainer(c.SandboxID, c.Status())
}
