package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/agent/podspec"
)

const hostsPath = "/etc/hosts"

// ContainerMounts prepares all that one run of a container mounts. Mount must have succeeded.
func (s *Store) ContainerMounts(run podspec.Run, hosts []byte) (mounts []*cri.Mount, err error) {
	c := run.Container
	for i := range c.VolumeMounts {
		mount, err := s.volumeMount(run, i)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, mount)
	}
	if !slices.ContainsFunc(mounts, func(m *cri.Mount) bool { return filepath.Clean(m.ContainerPath) == hostsPath }) {
		// It is written in place, since the pod's other containers have it mounted.
		if err := writeFile(s.inMemory(run.Pod.UID), "etc-hosts", file{data: hosts, mode: 0o644}); err != nil {
			return nil, err
		}
		mounts = append(mounts, &cri.Mount{ContainerPath: hostsPath, HostPath: s.inMemory(run.Pod.UID, "etc-hosts")})
	}
	if c.TerminationMessagePath != "" {
		message := messageFile(c.Name, run.Attempt)
		if err := writeFile(s.onDisk(run.Pod.UID), message, file{mode: 0o666}); err != nil {
			return nil, err
		}
		mounts = append(mounts, &cri.Mount{ContainerPath: filepath.Join("/", c.TerminationMessagePath), HostPath: s.onDisk(run.Pod.UID, message)})
	}
	return mounts, s.pod(run.Pod.UID).makeNestedPoints(mounts)
}

func (s *Store) volumeMount(run podspec.Run, index int) (mount *cri.Mount, err error) {
	spec, pod := &run.Container.VolumeMounts[index], s.pod(run.Pod.UID)
	pod.mu.Lock()
	where, found := pod.volumes[spec.Name]
	pod.mu.Unlock()
	if !found {
		return nil, fmt.Errorf("cannot find volume %q to mount into container %q", spec.Name, run.Container.Name)
	}
	mount = &cri.Mount{ContainerPath: filepath.Join("/", spec.MountPath), HostPath: where.path, Readonly: spec.ReadOnly || where.readOnly}
	mount.RecursiveReadOnly = spec.ReadOnly && ptr.Deref(spec.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled) != v1.RecursiveReadOnlyDisabled
	switch ptr.Deref(spec.MountPropagation, v1.MountPropagationNone) {
	case v1.MountPropagationHostToContainer:
		mount.Propagation = cri.MountPropagation_PROPAGATION_HOST_TO_CONTAINER
	case v1.MountPropagationBidirectional:
		mount.Propagation = cri.MountPropagation_PROPAGATION_BIDIRECTIONAL
	}
	subPath := spec.SubPath
	if spec.SubPathExpr != "" {
		if subPath, err = run.Env.ExpandPath(spec.SubPathExpr); err != nil {
			return nil, err
		}
	}
	if subPath == "" {
		return mount, nil
	}
	mount.HostPath = s.inMemory(run.Pod.UID, subPathsDir, fmt.Sprintf("%s.%d", run.Container.Name, index))
	if err := pinSubPath(where.path, subPath, mount.HostPath); err != nil {
		return nil, fmt.Errorf("failed to prepare subPath for volumeMount %q of container %q: %w", spec.Name, run.Container.Name, err)
	}
	return mount, nil
}

// pinSubPath binds a part of a volume to target, where no container can reach.
// The kernel resolves the path beneath the volume, and the mount is made from the
// open file, so a container that swaps in a link meanwhile gains nothing.
func pinSubPath(volume, subPath, target string) error {
	if !filepath.IsLocal(subPath) || slices.Contains(strings.Split(subPath, "/"), "..") {
		return fmt.Errorf("%q must be a relative path without '..'", subPath)
	}
	source, err := openBeneath(volume, subPath)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeBeneath(volume, subPath); err == nil {
			source, err = openBeneath(volume, subPath)
		}
	}
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if err := makeMountPoint(target, info.IsDir()); err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(fmt.Sprintf("/proc/self/fd/%d", source.Fd()), target, "", unix.MS_BIND|unix.MS_REC, ""))
}

func openBeneath(dir, path string) (*os.File, error) {
	top, err := os.OpenFile(dir, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	fd, err := unix.Openat2(int(top.Fd()), path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS})
	if errors.Is(err, unix.EXDEV) {
		return nil, fmt.Errorf("%q leads outside the volume", path)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// makeBeneath makes the missing directories of a path, with the mode of the volume itself.
func makeBeneath(dir, path string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	top, err := root.Stat(".")
	made := ""
	for _, name := range strings.Split(filepath.Clean(path), "/") {
		if err != nil {
			break
		}
		made = filepath.Join(made, name)
		if err = root.Mkdir(made, 0o700); err == nil {
			err = root.Chmod(made, top.Mode())
		} else if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return err
}

// makeMountPoint replaces the one that an earlier run of the container used.
func makeMountPoint(path string, isDir bool) error {
	if err := errors.Join(unmount(path), os.MkdirAll(filepath.Dir(path), 0o750)); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if isDir {
		return os.Mkdir(path, 0o750)
	}
	return os.WriteFile(path, nil, 0o640)
}
