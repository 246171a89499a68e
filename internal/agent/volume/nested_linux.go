package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// makeNestedPoints prepares the mounts that lie inside a volume that is written
// from API objects. Such a volume is read-only, so the runtime could not.
func (m *mounted) makeNestedPoints(mounts []*cri.Mount) error {
	m.publishing.Lock()
	defer m.publishing.Unlock()
	for _, inner := range mounts {
		outer, path := enclosing(mounts, inner)
		if outer == nil || !m.isPublished(outer.HostPath) {
			continue
		}
		if err := makeNestedPoint(outer.HostPath, path, inner.HostPath); err != nil {
			return fmt.Errorf("make the mount point %s inside %s: %w", inner.ContainerPath, outer.ContainerPath, err)
		}
	}
	return nil
}

// enclosing returns the deepest mount that holds inner, if any, and inner's path within it.
func enclosing(mounts []*cri.Mount, inner *cri.Mount) (outer *cri.Mount, path string) {
	for _, mount := range mounts {
		rest, within := strings.CutPrefix(inner.ContainerPath, mount.ContainerPath+"/")
		if within && (outer == nil || len(rest) < len(path)) {
			outer, path = mount, rest
		}
	}
	return outer, path
}

func (m *mounted) isPublished(path string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, where := range m.volumes {
		if where.path == path && where.published {
			return true
		}
	}
	return false
}

// makeNestedPoint makes a file or a directory, whichever source is, where no update replaces it.
func makeNestedPoint(volume, path, source string) error {
	names := strings.Split(path, "/")
	for depth := 1; depth < len(names); depth++ {
		if err := unfold(volume, filepath.Join(names[:depth]...)); err != nil {
			return err
		}
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(filepath.Join(volume, path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !info.IsDir() {
		return writeFile(volume, path, file{mode: 0o644})
	}
	return makeDirectories(volume, path)
}

// unfold swaps a link to one of the volume's own directories for a real directory of links.
// Other containers may be reading it, so the swap is atomic.
func unfold(volume, path string) error {
	at := filepath.Join(volume, path)
	if _, err := os.Readlink(at); err != nil {
		return nil
	}
	if info, err := os.Stat(at); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is one of the volume's files", path)
	}
	spare := filepath.Join(volume, "..unfolding")
	err := errors.Join(os.RemoveAll(spare), makeDirectory(spare, 0o755), link(volume, path, spare))
	if err == nil {
		err = os.NewSyscallError("renameat2", unix.Renameat2(unix.AT_FDCWD, spare, unix.AT_FDCWD, at, unix.RENAME_EXCHANGE))
	}
	return errors.Join(err, os.RemoveAll(spare))
}
