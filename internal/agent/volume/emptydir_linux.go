package volume

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/diskuse"
)

// measurePeriod is how often an emptyDir on disk is held to its sizeLimit, as upstream's is.
const measurePeriod = 10 * time.Second

func (s *setup) emptyDir(ctx context.Context, name string, source *v1.EmptyDirVolumeSource) (location, error) {
	switch source.Medium {
	case v1.StorageMediumDefault:
		path := s.onDisk(s.Pod.UID, volumesDir, name)
		if err := s.makeShared(path); err != nil {
			return location{}, err
		}
		return location{path: path}, s.holdToLimit(ctx, name, path, source)
	case v1.StorageMediumMemory:
		path := s.inMemory(s.Pod.UID, volumesDir, name)
		return location{path: path}, s.mountMemory(path, source)
	}
	return location{}, fmt.Errorf("an emptyDir of medium %s is not supported on this node", source.Medium)
}

// makeShared makes a directory that any user may write to, unless it exists.
func (s *setup) makeShared(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := makeDirectory(path, 0o777); err != nil {
		return err
	}
	return giveToGroup(path, s.Pod, readWrite)
}

// makeDirectory is not subject to the umask.
func makeDirectory(path string, mode fs.FileMode) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// mountMemory sizes a tmpfs by the least of its sizeLimit, the pod's memory limit and the node's memory.
func (s *setup) mountMemory(path string, source *v1.EmptyDirVolumeSource) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	if done, err := mountinfo.Mounted(path); done || err != nil {
		return err
	}
	size := s.Node.Allocatable.Memory().Value()
	if limit := podspec.PodResources(s.Pod).MemoryLimitInBytes; limit > 0 {
		size = min(size, limit)
	}
	if limit := source.SizeLimit; limit != nil && limit.Sign() > 0 {
		size = min(size, limit.Value())
	}
	if err := unix.Mount("tmpfs", path, "tmpfs", 0, fmt.Sprintf("size=%d,mode=1777", size)); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	return giveToGroup(path, s.Pod, readWrite)
}

// holdToLimit returns a *lifecycle.Ending for a volume that has outgrown its sizeLimit.
func (s *setup) holdToLimit(ctx context.Context, name, path string, source *v1.EmptyDirVolumeSource) error {
	limit := source.SizeLimit
	if limit == nil || limit.Sign() <= 0 {
		return nil
	}
	s.refreshBy(time.Now().Add(measurePeriod))
	used, err := diskuse.Of(ctx, path)
	if err != nil || used.Bytes <= limit.Value() {
		return err
	}
	return &lifecycle.Ending{
		Reason: lifecycle.Evicted, Grace: new(time.Duration),
		Message: fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q. ", name, limit),
	}
}
