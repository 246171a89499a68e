package agent

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/objects"
	"github.com/coracle/coracle/internal/agent/podspec"
)

// Files keeps what pods have in the node's file system. See volume.Store.
type Files interface {
	Mount(ctx context.Context, fields podspec.Fields, sources *objects.Reader) (refreshAt time.Time, err error)
	ContainerMounts(run podspec.Run, hosts []byte) ([]*cri.Mount, error)
	LogDirectory(uid types.UID) string
	TerminationMessage(pod *v1.Pod, c *v1.Container, run *cri.ContainerStatus) string
	ForgetRun(uid types.UID, container string, attempt int32) error
	Unmount(uid types.UID) error
	Remove(uid types.UID) error
	Pods() ([]types.UID, error)
}

// noFiles serves a node whose containers have no file system.
type noFiles struct{}

func (noFiles) Mount(context.Context, podspec.Fields, *objects.Reader) (time.Time, error) {
	return time.Time{}, nil
}
func (noFiles) ContainerMounts(podspec.Run, []byte) ([]*cri.Mount, error)              { return nil, nil }
func (noFiles) LogDirectory(types.UID) string                                          { return "" }
func (noFiles) TerminationMessage(*v1.Pod, *v1.Container, *cri.ContainerStatus) string { return "" }
func (noFiles) ForgetRun(types.UID, string, int32) error                               { return nil }
func (noFiles) Unmount(types.UID) error                                                { return nil }
func (noFiles) Remove(types.UID) error                                                 { return nil }
func (noFiles) Pods() ([]types.UID, error)                                             { return nil, nil }
