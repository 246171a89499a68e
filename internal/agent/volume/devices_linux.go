package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	device "github.com/opencontainers/cgroups/devices/config"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/hostdev"
)

// makeDevices gives a node that has a tree of its own a /dev: the machine's devices, in a directory
// that pods can change with no harm to the machine. A container's cgroup still says which it may open.
func makeDevices(dir string) error {
	found, err := hostdev.List()
	if err != nil {
		return fmt.Errorf("list the machine's devices: %w", err)
	}
	for _, mountPoint := range []string{"pts", "shm", "mqueue"} {
		err = errors.Join(err, makeDirectory(filepath.Join(dir, mountPoint), 0o755))
	}
	err = errors.Join(err, writeFile(dir, "termination-log", file{mode: 0o644}))
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		err = errors.Join(err, os.Symlink(target, filepath.Join(dir, name)))
	}
	for _, d := range found {
		if d.Type != device.FifoDevice && d.Path != "/dev/ptmx" {
			err = errors.Join(err, copyDevice(d, filepath.Join(dir, strings.TrimPrefix(d.Path, "/dev"))))
		}
	}
	return err
}

func copyDevice(d *device.Device, path string) error {
	if err := makeDirectory(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	kind := uint32(unix.S_IFCHR)
	if d.Type == device.BlockDevice {
		kind = unix.S_IFBLK
	}
	switch err := unix.Mknod(path, kind, int(unix.Mkdev(uint32(d.Major), uint32(d.Minor)))); {
	case err == nil:
		return errors.Join(os.Chown(path, int(d.Uid), int(d.Gid)), os.Chmod(path, d.FileMode.Perm()))
	case !errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("make %s: %w", d.Path, err)
	}
	// Only the machine's root may make a device, and anyone may mount one.
	return errors.Join(makeMountPoint(path, false), os.NewSyscallError("mount "+d.Path, unix.Mount(d.Path, path, "", unix.MS_BIND, "")))
}

// devicesDir makes the node's /dev when a pod first asks for it. An agent that is restarted finds it there.
func (s *Store) devicesDir() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir := filepath.Join(s.Memory, "dev")
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(s.Memory, 0o750); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(s.Memory, "dev")
	if err == nil {
		err = errors.Join(os.Chmod(draft, 0o755), makeDevices(draft))
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(draft))
	}
	return dir, os.Rename(draft, dir)
}
