package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/diskuse"
)

func (r *Runtime) upper(id string) string { return filepath.Join(r.layout.Kept(id), "upper") }

// mountRootfs lays a writable layer over an image's layers, which come topmost first.
func (r *Runtime) mountRootfs(id string, layers []string) error {
	upper, work, rootfs := r.upper(id), filepath.Join(r.layout.Kept(id), "work"), r.layout.Rootfs(id)
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Chmod(upper, 0o755), os.Mkdir(work, 0o700), os.Mkdir(rootfs, 0o755)); err != nil {
		return err
	}
	// Descriptors keep the options within the kernel's one page however many the
	// layers, and free of the commas and colons that a path may have.
	var dirs []string
	for _, path := range append([]string{upper, work}, layers...) {
		dir, err := os.OpenFile(path, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer dir.Close()
		dirs = append(dirs, fmt.Sprintf("/proc/self/fd/%d", dir.Fd()))
	}
	options := fmt.Sprintf("upperdir=%s,workdir=%s,lowerdir=%s,index=off", dirs[0], dirs[1], strings.Join(dirs[2:], ":"))
	// No writable layer is used after a power cut. Saying so (Linux 5.10)
	// spares each unmount a sync of the whole disk.
	err := unix.Mount("overlay", rootfs, "overlay", 0, options+",volatile")
	if errors.Is(err, unix.EINVAL) {
		err = unix.Mount("overlay", rootfs, "overlay", 0, options)
	}
	if err != nil {
		return fmt.Errorf("mount the container's root: %w; the kernel needs overlayfs, and CORACLE_HOME "+
			"must be on a local file system such as ext4, xfs or btrfs (in a container, on a volume)", err)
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
