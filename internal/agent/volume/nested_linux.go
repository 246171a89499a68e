package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// makeNestedPoints prepares the mounts that lie inside a volume that is written
// from API objects. Such a volume is read-only, so the runtime could not.
func (m *mounted) makeNestedPoints(mounts []*cri.Mount) error {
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

// makeNestedPoint makes a file or a directory, whichever source is. It leaves the
// volume's own names alone, since what they lead to is replaced at each update.
func makeNestedPoint(volume, path, source string) error {
	top, _, _ := strings.Cut(path, "/")
	if _, err := os.Readlink(filepath.Join(volume, top)); err == nil {
		return nil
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
