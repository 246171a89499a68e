// Package cgroup gives a cluster and each of its nodes a cgroup, on v1 and v2.
//
// Below a node, opencontainers/cgroups does the work. It has no notion of a
// subtree whose parent differs in each v1 hierarchy, which is what keeps a
// cluster inside the limits of the shell that started it.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/rootless"
)

const (
	mountPoint = "/sys/fs/cgroup"
	// unified is the key of the one hierarchy of cgroup v2.
	unified = ""
)

// Group maps each controller to the cgroup's directory in that controller's hierarchy.
// An empty one stands where no cgroup can be had, and its methods do nothing.
type Group map[string]string

// Child names a group inside g.
func (g Group) Child(name string) Group {
	child := Group{}
	for controller, dir := range g {
		child[controller] = filepath.Join(dir, name)
	}
	return child
}

// Create makes the group, whose parent must exist.
func (g Group) Create() error {
	for controller, dir := range g {
		if controller == unified {
			if err := delegate(filepath.Dir(dir)); err != nil {
				return err
			}
		}
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("make a cgroup: %w", err)
		}
	}
	return nil
}

func delegate(dir string) error {
	offered := Group{unified: dir}.Controllers()
	if len(offered) == 0 {
		return nil
	}
	if err := write(dir, "cgroup.subtree_control", "+"+strings.Join(offered, " +")); err != nil {
		return fmt.Errorf("hand out the controllers: %w; in a container, its processes must first move to a child cgroup", err)
	}
	return nil
}

// Limit caps the group's CPU and memory. Zero sets no cap, and neither does a missing controller.
func (g Group) Limit(milliCPU, memory int64) error {
	const period = 100_000 // microseconds, the kernel's default
	quota, bytes := strconv.FormatInt(milliCPU*period/1000, 10), strconv.FormatInt(memory, 10)
	dir, v2 := g[unified]
	var cpuErr, memoryErr error
	controllers := g.Controllers()
	switch {
	case !slices.Contains(controllers, CPU):
	case milliCPU > 0 && v2:
		cpuErr = write(dir, "cpu.max", quota)
	case milliCPU > 0:
		cpuErr = write(g["cpu"], "cpu.cfs_quota_us", quota)
	}
	switch {
	case !slices.Contains(controllers, Memory):
	case memory > 0 && v2:
		memoryErr = write(dir, "memory.max", bytes)
	case memory > 0:
		memoryErr = write(g["memory"], "memory.limit_in_bytes", bytes)
	}
	return errors.Join(cpuErr, memoryErr)
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, dir := range g {
		if err := write(dir, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// Remove removes the group and those inside it. Its processes must have been killed.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g {
		errs = append(errs, removeTree(dir))
	}
	return errors.Join(errs...)
}

func removeTree(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	deadline := time.Now().Add(10 * time.Second)
	for _, dir := range slices.Backward(dirs) {
		err := unix.Rmdir(dir)
		// A killed process stays in its cgroup until the kernel has torn it down.
		for ; errors.Is(err, unix.EBUSY) && time.Now().Before(deadline); err = unix.Rmdir(dir) {
			time.Sleep(2 * time.Millisecond)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("remove cgroup %s: %w", dir, err)
		}
	}
	return nil
}

// MountAsRoot makes /sys/fs/cgroup show g alone, as a machine shows its whole
// tree, or makes it read-only if g is empty. The caller must have a private mount namespace.
func (g Group) MountAsRoot() error {
	if len(g) == 0 {
		// EINVAL says that nothing is mounted there.
		err := unix.MountSetattr(unix.AT_FDCWD, mountPoint, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("make %s read-only: %w; without root, Coracle needs Linux 5.12 or later", mountPoint, err)
		}
		return nil
	}
	trees := map[string]int{}
	for controller, dir := range g {
		tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			return fmt.Errorf("bind cgroup %s: %w; Coracle needs Linux 5.2 or later", dir, err)
		}
		defer func() { _ = unix.Close(tree) }()
		trees[controller] = tree
	}
	// In a user namespace the machine's mounts are locked in place, and can only be covered.
	if err := unix.Unmount(mountPoint, unix.MNT_DETACH); err != nil && !rootless.Inside() {
		return fmt.Errorf("unmount %s: %w", mountPoint, err)
	}
	if _, v2 := g[unified]; !v2 {
		if err := unix.Mount("tmpfs", mountPoint, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=755"); err != nil {
			return fmt.Errorf("mount %s: %w", mountPoint, err)
		}
	}
	for controller, tree := range trees {
		target := filepath.Join(mountPoint, controller)
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("mount %s: %w", target, err)
		}
	}
	return nil
}

// Within says whether every directory of g is a cgroup whose name has this prefix.
func (g Group) Within(prefix string) bool {
	for _, dir := range g {
		if !strings.HasPrefix(filepath.Clean(dir), mountPoint+"/") || !strings.HasPrefix(filepath.Base(dir), prefix) {
			return false
		}
	}
	return true
}

func write(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0)
}
