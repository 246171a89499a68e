// Package runtime declares what a node's agent needs from a container runtime:
// a part of the Container Runtime Interface, called in the same process, and
// the little that the kubelet does beside it with cgroups.
//
// The packages container and simulated implement it. Values that a runtime
// returns are shared and must not be changed; nor may a config once passed in.
package runtime

import (
	"context"
	"errors"
	"io"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
)

var (
	// ErrNotFound is wrapped by errors about a sandbox or container that does not exist.
	// Stopping or removing one is not an error.
	ErrNotFound = errors.New("not found")
	// ErrTimeout is wrapped by the error of an ExecSync that ran out of time.
	ErrTimeout = errors.New("command timed out")
)

// NotReady is the Reason of a running container that is not ready, whatever its probes say. Only a simulated one has it.
const NotReady = "NotReady"

// Runtime runs one node's pods. It is safe for concurrent use, and its lists
// and statuses come from memory.
type Runtime interface {
	Sandboxes
	Containers
	Streams
	Stats

	// Version names the runtime, for the node's status.
	Version(ctx context.Context, apiVersion string) (*cri.VersionResponse, error)
	// OnChange sets the function that learns that something of a pod changed
	// by itself, such as a container's exit. It must not block.
	OnChange(notify func(podUID string))
	// SetLimits applies the node's settings. It may be called at any time.
	SetLimits(ctx context.Context, limits Limits) error
}

// Sandboxes hold what a pod's containers share: namespaces, an address, /dev/shm,
// /etc/resolv.conf, /etc/hostname and the pod's cgroup.
type Sandboxes interface {
	// RunPodSandbox also makes the cgroup Linux.CgroupParent (see PodCgroup),
	// with the limits in Linux.Resources. The cgroup goes with the pod's last sandbox.
	RunPodSandbox(ctx context.Context, config *cri.PodSandboxConfig, runtimeHandler string) (string, error)
	// StopPodSandbox kills what still runs in the sandbox and frees its address.
	StopPodSandbox(ctx context.Context, id string) error
	// RemovePodSandbox stops the sandbox, and removes it with its containers.
	RemovePodSandbox(ctx context.Context, id string) error
	// PodSandboxStatus is SANDBOX_NOTREADY for a sandbox from before the node's last start.
	PodSandboxStatus(ctx context.Context, id string, verbose bool) (*cri.PodSandboxStatusResponse, error)
	ListPodSandbox(ctx context.Context, filter *cri.PodSandboxFilter) ([]*cri.PodSandbox, error)
	// UpdatePodSandboxResources resizes the pod's cgroup.
	UpdatePodSandboxResources(ctx context.Context, request *cri.UpdatePodSandboxResourcesRequest) (*cri.UpdatePodSandboxResourcesResponse, error)
}

// Containers are runs of an image in a sandbox. Their records outlive the agent and the node.
type Containers interface {
	// CreateContainer takes the image's ID in config.Image.Image. The log is
	// config.LogPath under the sandbox's LogDirectory.
	CreateContainer(ctx context.Context, sandboxID string, config *cri.ContainerConfig, sandboxConfig *cri.PodSandboxConfig) (string, error)
	// StartContainer that fails leaves the container exited, with code 128 and reason StartError.
	StartContainer(ctx context.Context, id string) error
	// StopContainer sends the stop signal, kills after timeout seconds, and returns
	// once the container has exited. A second call can cut the first one short.
	StopContainer(ctx context.Context, id string, timeout int64) error
	// RemoveContainer kills the container, and deletes its record, writable layer and logs.
	RemoveContainer(ctx context.Context, id string) error
	ListContainers(ctx context.Context, filter *cri.ContainerFilter) ([]*cri.Container, error)
	// ContainerStatus of an exited container has the reason Completed, Error, OOMKilled
	// or StartError, or Unknown with code 255 if the node went down under it.
	ContainerStatus(ctx context.Context, id string, verbose bool) (*cri.ContainerStatusResponse, error)
	UpdateContainerResources(ctx context.Context, id string, resources *cri.ContainerResources) error
	// ExecSync runs a command to its end; a zero timeout is none. An exit code
	// other than 0 is a k8s.io/utils/exec.CodeExitError, returned with the output.
	ExecSync(ctx context.Context, id string, cmd []string, timeout time.Duration) (stdout, stderr []byte, err error)
}

// Streams is cri-streaming's Runtime. Exec reports exit codes as ExecSync does.
type Streams interface {
	Exec(ctx context.Context, containerID string, cmd []string, in io.Reader, out, err io.WriteCloser, tty bool, resize <-chan remotecommand.TerminalSize) error
	Attach(ctx context.Context, containerID string, in io.Reader, out, err io.WriteCloser, tty bool, resize <-chan remotecommand.TerminalSize) error
	PortForward(ctx context.Context, sandboxID string, port int32, stream io.ReadWriteCloser) error
}

// Stats reads counters when asked and samples nothing in between, so it leaves
// UsageNanoCores to the caller.
type Stats interface {
	// ListPodSandboxStats covers ready sandboxes and their running containers,
	// without WritableLayer.
	ListPodSandboxStats(ctx context.Context, filter *cri.PodSandboxStatsFilter) ([]*cri.PodSandboxStats, error)
	// WritableLayer measures what a container has written. It walks the files.
	WritableLayer(ctx context.Context, containerID string) (*cri.FilesystemUsage, error)
	NodeStats(ctx context.Context) (*NodeStats, error)
}

// NodeStats is what a whole node uses.
type NodeStats struct {
	// Node counts everything on the node, and Pods only its pods.
	Node, Pods Usage
	Network    *cri.NetworkUsage
}

// Usage is what one cgroup uses. Memory.AvailableBytes is set if it has a limit.
type Usage struct {
	CPU    *cri.CpuUsage
	Memory *cri.MemoryUsage
	// Tasks counts processes and their threads.
	Tasks uint64
}

// Limits are the node settings that the runtime enforces. Zero means no limit.
type Limits struct {
	// MilliCPU, Memory (bytes) and PIDs are for all pods together.
	MilliCPU, Memory, PIDs int64
	// PodPIDs bounds each pod that starts from now on.
	PodPIDs int64
	// A container's log is rotated at LogSize bytes, and has at most LogFiles files.
	LogSize  int64
	LogFiles int
}

// Images is the part of CRI's image service that a node needs.
type Images interface {
	// ImageStatus has a nil Image, and no error, for an image that is not present.
	ImageStatus(ctx context.Context, image *cri.ImageSpec, verbose bool) (*cri.ImageStatusResponse, error)
	// PullImage returns the image's ID.
	PullImage(ctx context.Context, image *cri.ImageSpec, auth *cri.AuthConfig, sandboxConfig *cri.PodSandboxConfig) (string, error)
	// ListImages marks the images that were loaded by hand as Pinned.
	ListImages(ctx context.Context, filter *cri.ImageFilter) ([]*cri.Image, error)
	RemoveImage(ctx context.Context, image *cri.ImageSpec) error
}
