package inventory

import (
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// The reasons for a container's end, as containerd gives them.
const (
	Completed  = "Completed"
	Error      = "Error"
	OOMKilled  = "OOMKilled"
	StartError = "StartError"
	Unknown    = "Unknown"
)

// snapshot is a status that is replaced whole, so that readers need no lock.
type snapshot[T any, P interface {
	*T
	proto.Message
}] struct {
	updating sync.Mutex
	current  atomic.Pointer[T]
}

// Status must not be changed.
func (s *snapshot[T, P]) Status() P { return s.current.Load() }

// Update replaces the status with a changed copy.
func (s *snapshot[T, P]) Update(change func(P)) {
	s.updating.Lock()
	defer s.updating.Unlock()
	next := proto.CloneOf(s.Status())
	change(next)
	s.current.Store(next)
}

// Sandbox is one sandbox.
type Sandbox[S any] struct {
	snapshot[cri.PodSandboxStatus, *cri.PodSandboxStatus]
	ID, PodUID string
	Own        S
}

// NewSandbox describes a ready sandbox. An empty address is the node's own.
func NewSandbox[S any](id string, config *cri.PodSandboxConfig, createdAt int64, address string) *Sandbox[S] {
	s := &Sandbox[S]{ID: id, PodUID: config.GetMetadata().GetUid()}
	s.current.Store(&cri.PodSandboxStatus{
		Id: id, Metadata: config.Metadata, State: cri.PodSandboxState_SANDBOX_READY, CreatedAt: createdAt,
		Labels: config.Labels, Annotations: config.Annotations,
		Network: &cri.PodSandboxNetworkStatus{Ip: address},
		Linux: &cri.LinuxPodSandboxStatus{Namespaces: &cri.Namespace{
			Options: config.GetLinux().GetSecurityContext().GetNamespaceOptions(),
		}},
	})
	return s
}

// Ready says whether the sandbox can run containers.
func (s *Sandbox[S]) Ready() bool { return s.Status().State == cri.PodSandboxState_SANDBOX_READY }

// MarkStopped makes the sandbox not ready. It has no address any more.
func (s *Sandbox[S]) MarkStopped() {
	s.Update(func(status *cri.PodSandboxStatus) {
		status.State, status.Network = cri.PodSandboxState_SANDBOX_NOTREADY, &cri.PodSandboxNetworkStatus{}
	})
}

// Container is one container.
type Container[C any] struct {
	snapshot[cri.ContainerStatus, *cri.ContainerStatus]
	ID, SandboxID, PodUID string
	Own                   C
	exited                chan struct{}
}

// NewStatus is the status of a container that has just been created.
func NewStatus(id string, config *cri.ContainerConfig, createdAt int64) *cri.ContainerStatus {
	image := config.GetImage().GetImage()
	return &cri.ContainerStatus{
		Id: id, Metadata: config.Metadata, State: cri.ContainerState_CONTAINER_CREATED, CreatedAt: createdAt,
		Image: config.Image, ImageRef: image, ImageId: image,
		Labels: config.Labels, Annotations: config.Annotations, Mounts: config.Mounts, StopSignal: config.StopSignal,
		Resources: &cri.ContainerResources{Linux: config.GetLinux().GetResources()},
	}
}

// NewContainer describes a container of a sandbox. The status is that of one not yet started.
func NewContainer[C, S any](in *Sandbox[S], status *cri.ContainerStatus) *Container[C] {
	c := &Container[C]{ID: status.Id, SandboxID: in.ID, PodUID: in.PodUID, exited: make(chan struct{})}
	c.current.Store(status)
	return c
}

// Running says whether the container runs.
func (c *Container[C]) Running() bool {
	return c.Status().State == cri.ContainerState_CONTAINER_RUNNING
}

// Exited is closed once the status says that the container has exited.
func (c *Container[C]) Exited() <-chan struct{} { return c.exited }

// MarkStarted notes the start, of which news may come after that of the end.
func (c *Container[C]) MarkStarted(at int64) {
	c.Update(func(status *cri.ContainerStatus) {
		status.StartedAt = at
		if status.State == cri.ContainerState_CONTAINER_CREATED {
			status.State = cri.ContainerState_CONTAINER_RUNNING
		}
	})
}

// Exit is how a container ended. An empty Reason follows from the code.
type Exit struct {
	At              int64
	Code            int32
	Reason, Message string
}

// MarkExited notes the container's end. The first news of it stands.
func (c *Container[C]) MarkExited(exit Exit) {
	switch {
	case exit.Reason != "":
	case exit.Code == 0:
		exit.Reason = Completed
	default:
		exit.Reason = Error
	}
	first := false
	c.Update(func(status *cri.ContainerStatus) {
		if first = status.State != cri.ContainerState_CONTAINER_EXITED; first {
			status.State, status.FinishedAt = cri.ContainerState_CONTAINER_EXITED, exit.At
			status.ExitCode, status.Reason, status.Message = exit.Code, exit.Reason, exit.Message
		}
	})
	if first {
		close(c.exited)
	}
}

// StatsAttributes names the container in its statistics.
func (c *Container[C]) StatsAttributes() *cri.ContainerAttributes {
	status := c.Status()
	return &cri.ContainerAttributes{Id: c.ID, Metadata: status.Metadata, Labels: status.Labels, Annotations: status.Annotations}
}

// StatsAttributes names the sandbox in its statistics.
func (s *Sandbox[S]) StatsAttributes() *cri.PodSandboxAttributes {
	status := s.Status()
	return &cri.PodSandboxAttributes{Id: s.ID, Metadata: status.Metadata, Labels: status.Labels, Annotations: status.Annotations}
}
