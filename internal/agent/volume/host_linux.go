package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storage "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// onNode is where a path of the node really lies. Links resolve within the node's tree.
func (s *Store) onNode(path string) (string, error) {
	path = filepath.Join("/", path)
	for alias, target := range s.Aliases {
		if rest, err := filepath.Rel(alias, path); err == nil && filepath.IsLocal(rest) {
			return securejoin.SecureJoin(target, rest)
		}
	}
	if rest, err := filepath.Rel("/dev", path); err == nil && filepath.IsLocal(rest) && s.Root != "/" {
		dir, err := s.devicesDir()
		if err != nil {
			return "", fmt.Errorf("make the node's /dev: %w", err)
		}
		return securejoin.SecureJoin(dir, rest)
	}
	return securejoin.SecureJoin(s.Root, path)
}

// hostPath checks a path's type, and gives a directory that it makes the given mode.
func (s *setup) hostPath(source *v1.HostPathVolumeSource, mode fs.FileMode) (location, error) {
	path, err := s.onNode(source.Path)
	if err != nil {
		return location{}, err
	}
	kind := ptr.Deref(source.Type, v1.HostPathUnset)
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		switch kind {
		case v1.HostPathUnset, v1.HostPathDirectoryOrCreate:
			err = makeDirectory(path, mode)
		case v1.HostPathFileOrCreate:
			err = os.WriteFile(path, nil, 0o644)
		default:
			err = nil
		}
	}
	var failed *fs.PathError
	if errors.As(err, &failed) {
		return location{}, fmt.Errorf("%s %s: %w", failed.Op, source.Path, failed.Err)
	}
	return location{path: path, nodePath: source.Path}, checkType(path, source.Path, kind)
}

func checkType(path, shown string, kind v1.HostPathType) error {
	var want fs.FileMode
	var noun string
	switch kind {
	case v1.HostPathDirectory, v1.HostPathDirectoryOrCreate:
		want, noun = fs.ModeDir, "directory"
	case v1.HostPathFile, v1.HostPathFileOrCreate:
		noun = "file"
	case v1.HostPathSocket:
		want, noun = fs.ModeSocket, "socket file"
	case v1.HostPathCharDev:
		want, noun = fs.ModeDevice|fs.ModeCharDevice, "character device"
	case v1.HostPathBlockDev:
		want, noun = fs.ModeDevice, "block device"
	default:
		return nil
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Type() != want {
		return fmt.Errorf("hostPath type check failed: %s is not a %s", shown, noun)
	}
	return nil
}

// claim follows a claim, or the one made for an ephemeral volume, to its directory.
func (s *setup) claim(ctx context.Context, volume *v1.Volume) (location, error) {
	persistent, err := s.boundVolume(ctx, volume)
	if err != nil {
		return location{}, err
	}
	var where location
	readOnlyClaim := volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ReadOnly
	switch source := persistent.Spec.PersistentVolumeSource; {
	case ptr.Deref(persistent.Spec.VolumeMode, "") == v1.PersistentVolumeBlock:
		err = errors.New("volumes of mode Block are not supported on this node")
	case source.HostPath != nil && persistent.Annotations[storage.AnnDynamicallyProvisioned] != "":
		// fsGroup does not apply to a hostPath, so a provisioned one is open to every user.
		where, err = s.hostPath(source.HostPath, 0o777)
	case source.HostPath != nil:
		where, err = s.hostPath(source.HostPath, 0o755)
	case source.Local != nil:
		where, err = s.local(source.Local.Path, readOnlyClaim)
	default:
		err = unsupported(&source)
	}
	where.readOnly = readOnlyClaim
	return where, err
}

func (s *setup) boundVolume(ctx context.Context, volume *v1.Volume) (*v1.PersistentVolume, error) {
	name := ephemeral.VolumeClaimName(s.Pod, volume)
	if volume.PersistentVolumeClaim != nil {
		name = volume.PersistentVolumeClaim.ClaimName
	}
	claim, err := s.sources.Claim(ctx, name)
	if err == nil && volume.Ephemeral != nil {
		err = ephemeral.VolumeIsForPod(s.Pod, claim)
	}
	if err == nil && (claim.Status.Phase != v1.ClaimBound || claim.Spec.VolumeName == "") {
		err = errors.New("PVC is not bound")
	}
	if err != nil {
		return nil, fmt.Errorf("error processing PVC %s/%s: %w", s.Pod.Namespace, name, err)
	}
	persistent, err := s.sources.Volume(ctx, claim.Spec.VolumeName)
	if err != nil {
		return nil, err
	}
	if owner := persistent.Spec.ClaimRef; owner == nil || owner.UID != claim.UID {
		return nil, fmt.Errorf("persistentvolume %q is not bound to claim %s", persistent.Name, name)
	}
	if err := storage.CheckNodeAffinity(persistent, s.Node.Labels); err != nil {
		return nil, fmt.Errorf("persistentvolume %q is on another node: %w", persistent.Name, err)
	}
	return persistent, nil
}

func (s *setup) local(nodePath string, readOnlyClaim bool) (location, error) {
	path, err := s.onNode(nodePath)
	if err != nil {
		return location{}, err
	}
	if _, err := os.Stat(path); err != nil {
		return location{}, fmt.Errorf("path %q does not exist", nodePath)
	}
	if readOnlyClaim {
		return location{path: path, nodePath: nodePath}, nil
	}
	return location{path: path, nodePath: nodePath}, giveToGroup(path, s.Pod, readWrite)
}
