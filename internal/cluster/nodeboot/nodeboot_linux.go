// Package nodeboot furnishes a node's fresh namespaces, so that the keeper and
// the agent find what they would on a machine of their own.
package nodeboot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/linux/rootless"
)

// Furnish must be called by the first process in the node's namespaces.
func Furnish(dir spec.NodeDir, node spec.Node, group cgroup.Group) error {
	if os.Getpid() != 1 {
		return errors.New("a keeper is started by the supervisor, in namespaces of its own")
	}
	// Mounts still arrive from the machine, and none goes back to it.
	if err := mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(node.Name)); err != nil {
		return fmt.Errorf("set the hostname: %w", err)
	}
	for _, path := range []string{dir.Root(), dir.Agent(), dir.Runtime(), dir.Run()} {
		if err := os.MkdirAll(path, 0o755); err != nil {
			return err
		}
	}
	return errors.Join(
		mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC|uintptr(rootless.TimeFlags("/proc")), ""),
		mount("tmpfs", dir.Run(), "tmpfs", unix.MS_NOSUID, "mode=711"),
		group.MountAsRoot(),
		shareAll(dir.Root(), node.Mounts),
	)
}

// shareAll mounts outer paths first, so that none hides another.
func shareAll(root string, mounts []spec.Mount) error {
	byPath := func(a, b spec.Mount) int { return strings.Compare(a.NodePath, b.NodePath) }
	for _, m := range slices.SortedFunc(slices.Values(mounts), byPath) {
		if err := share(root, m); err != nil {
			return fmt.Errorf("share %s with the node at %s: %w", m.HostPath, m.NodePath, err)
		}
	}
	return nil
}

func share(root string, m spec.Mount) error {
	// Pods can leave symbolic links in the node's tree.
	target, err := securejoin.SecureJoin(root, m.NodePath)
	if err != nil {
		return err
	}
	if err := makeLike(m.HostPath, target); err != nil {
		return err
	}
	if err := mount(m.HostPath, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil || !m.ReadOnly {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("make it read-only, which needs Linux 5.12 or later: %w", err)
	}
	return nil
}

// makeLike makes a mount point for source: a directory or a file.
func makeLike(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return os.MkdirAll(target, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	if _, err := os.Lstat(target); err == nil {
		return nil
	}
	return os.WriteFile(target, nil, 0o644)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}
