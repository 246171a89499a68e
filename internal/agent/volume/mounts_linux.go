package volume

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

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
	// The kernel would follow a link that has appeared since the last run from the machine's root.
	if where.nodePath != "" {
		if where.path, err = s.onNode(where.nodePath); err != nil {
			return nil, err
		}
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
	// A published directory that holds a mount point has links, which would lead nowhere from a mount of it alone.
	if _, err := os.Lstat(filepath.Join(where.path, dataLink, subPath)); where.published && err == nil {
		where.path = filepath.Join(where.path, dataLink)
	}
	mount.HostPath = s.inMemory(run.Pod.UID, subPathsDir, fmt.Sprintf("%s.%d", run.Container.Name, index))
	if err := pinSubPath(where.path, subPath, mount.HostPath); err != nil {
		return nil, fmt.Errorf("failed to prepare subPath for volumeMount %q of container %q: %w", spec.Name, run.Container.Name, err)
	}
	return mount, nil
}
