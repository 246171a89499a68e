package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/diskuse"
	"github.com/coracle/coracle/internal/linux/overlay"
)

func (r *Runtime) upper(id string) string { return filepath.Join(r.layout.Kept(id), "upper") }

// mountRootfs lays a writable layer over an image's layers, which come topmost first.
func (r *Runtime) mountRootfs(id string, layers []string) error {
	upper, work, rootfs := r.upper(id), filepath.Join(r.layout.Kept(id), "work"), r.layout.Rootfs(id)
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Chmod(upper, 0o755), os.Mkdir(work, 0o700), os.Mkdir(rootfs, 0o755)); err != nil {
		return err
	}
	if err := overlay.Mount(rootfs, upper, work, layers); err != nil {
		return fmt.Errorf("mount the container's root: %w; check the machine with: coracle doctor", err)
	}
	return nil
}

// WritableLayer implements runtime.Runtime.
func (r *Runtime) WritableLayer(ctx context.Context, id string) (*cri.FilesystemUsage, error) {
	if _, err := r.Container(id); err != nil {
		return nil, err
	}
	use, err := diskuse.Of(ctx, r.upper(id))
	if err != nil {
		return nil, err
	}
	return &cri.FilesystemUsage{
		Timestamp: time.Now().UnixNano(), FsId: &cri.FilesystemIdentifier{Mountpoint: r.layout.Kept("")},
		UsedBytes: count(uint64(use.Bytes)), InodesUsed: count(uint64(use.Inodes)),
	}, nil
}
