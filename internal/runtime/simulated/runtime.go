// Package simulated is the runtime of a node that starts nothing. Its containers
// are records that change as their pods' annotations say. It has no goroutine,
// file or socket, so thousands fit in one process on any system.
package simulated

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"

	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/runtime/inventory"
)

// ErrNoProcess answers a request that only a real container could.
var ErrNoProcess = errors.New("the pod is on a simulated node, which runs no containers")

// Runtime implements runtime.Runtime.
type Runtime struct {
	inventory.Inventory[sandboxOwn, containerOwn]

	addresses netip.Prefix
	pod       func(namespace, name string) (*v1.Pod, error)

	mu   sync.Mutex
	last netip.Addr // addresses are used in turn, as on a real node
	used map[netip.Addr]bool
}

var _ runtime.Runtime = (*Runtime)(nil)

// New makes a node's runtime. Its pods have addresses in the range, and pod finds them as they are now.
func New(addresses netip.Prefix, pod func(namespace, name string) (*v1.Pod, error)) *Runtime {
	return &Runtime{addresses: addresses, pod: pod, last: addresses.Addr().Next(), used: map[netip.Addr]bool{}}
}

// Close stops the timers of the containers.
func (r *Runtime) Close() {
	for _, s := range r.Sandboxes(nil) {
		for _, c := range r.ContainersOf(s) {
			c.Own.rest()
		}
	}
}

// Version implements runtime.Runtime.
func (*Runtime) Version(context.Context, string) (*cri.VersionResponse, error) {
	return &cri.VersionResponse{RuntimeName: "simulated", RuntimeVersion: "1", RuntimeApiVersion: "v1"}, nil
}

// SetLimits implements runtime.Runtime. There is nothing to limit.
func (*Runtime) SetLimits(context.Context, runtime.Limits) error { return nil }

// ExecSync implements runtime.Runtime.
func (*Runtime) ExecSync(context.Context, string, []string, time.Duration) (stdout, stderr []byte, err error) {
	return nil, nil, ErrNoProcess
}

// Exec implements runtime.Runtime.
func (*Runtime) Exec(context.Context, string, []string, io.Reader, io.WriteCloser, io.WriteCloser, bool, <-chan remotecommand.TerminalSize) error {
	return ErrNoProcess
}

// Attach implements runtime.Runtime.
func (*Runtime) Attach(context.Context, string, io.Reader, io.WriteCloser, io.WriteCloser, bool, <-chan remotecommand.TerminalSize) error {
	return ErrNoProcess
}

// PortForward implements runtime.Runtime.
func (*Runtime) PortForward(context.Context, string, int32, io.ReadWriteCloser) error {
	return ErrNoProcess
}

// ListPodSandboxStats implements runtime.Runtime. Usage gives what a simulated container is said to use.
func (*Runtime) ListPodSandboxStats(context.Context, *cri.PodSandboxStatsFilter) ([]*cri.PodSandboxStats, error) {
	return nil, ErrNoProcess
}

// WritableLayer implements runtime.Runtime.
func (*Runtime) WritableLayer(context.Context, string) (*cri.FilesystemUsage, error) {
	return nil, ErrNoProcess
}

// NodeStats implements runtime.Runtime.
func (*Runtime) NodeStats(context.Context) (*runtime.NodeStats, error) { return nil, ErrNoProcess }

// Images implements runtime.Images for a node that has every image.
type Images struct{}

var _ runtime.Images = Images{}

func imageID(image *cri.ImageSpec) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(image.GetImage())))
}

// ImageStatus implements runtime.Images. The image's user is not root, so runAsNonRoot is satisfied.
func (Images) ImageStatus(_ context.Context, image *cri.ImageSpec, _ bool) (*cri.ImageStatusResponse, error) {
	const nobody = 65534
	return &cri.ImageStatusResponse{Image: &cri.Image{
		Id: imageID(image), RepoTags: []string{image.GetImage()}, Uid: &cri.Int64Value{Value: nobody}, Pinned: true,
	}}, nil
}

// PullImage implements runtime.Images.
func (Images) PullImage(_ context.Context, image *cri.ImageSpec, _ *cri.AuthConfig, _ *cri.PodSandboxConfig) (string, error) {
	return imageID(image), nil
}

// ListImages implements runtime.Images. It lists none, so that none sways the scheduler.
func (Images) ListImages(context.Context, *cri.ImageFilter) ([]*cri.Image, error) { return nil, nil }

// RemoveImage implements runtime.Images.
func (Images) RemoveImage(context.Context, *cri.ImageSpec) error { return nil }
