// Package volume keeps a node's files for its pods: their volumes, /etc/hosts,
// termination messages and log directories.
package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/agent/objects"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/podrefs"
	"github.com/coracle/coracle/internal/timing"
)

// Config says where a node keeps things.
type Config struct {
	// Disk outlasts a reboot. Memory is a tmpfs, so that Secrets never reach a disk.
	Disk, Memory string
	// Root is what a hostPath of / means.
	Root string
	// Aliases are paths of the node that lie outside Root, and where they do lie.
	Aliases map[string]string
	// Client asks for service account tokens.
	Client kubernetes.Interface
}

// Store holds the files of a node's pods. Calls for different pods may overlap.
type Store struct {
	Config

	mu   sync.Mutex
	pods map[types.UID]*mounted
}

// mounted is what is known of a pod whose volumes are set up.
type mounted struct {
	// mu lets a container start while the volumes are being brought up to date.
	mu      sync.Mutex
	volumes map[string]location
	tokens  map[tokenKey]token
	// publishing keeps an update of a published volume apart from the making of mount points in it.
	publishing sync.Mutex
}

// location is where a volume's files are.
type location struct {
	path string
	// nodePath is set for a volume in the node's tree, where a pod may put a link in its place.
	nodePath string
	readOnly bool
	// published is set for a volume that is written from API objects.
	published bool
}

// Open makes a store, and the directories that manifests expect every node to have.
func Open(config Config) (*Store, error) {
	if config.Root == "/" { // a real machine's tree is its owner's to lay out
		return &Store{Config: config, pods: map[types.UID]*mounted{}}, nil
	}
	if err := os.MkdirAll(config.Root, 0o755); err != nil {
		return nil, fmt.Errorf("make the node's directory tree: %w", err)
	}
	root, err := os.OpenRoot(config.Root)
	if err != nil {
		return nil, fmt.Errorf("open the node's directory tree: %w", err)
	}
	defer root.Close()
	for _, dir := range []string{"etc", "home", "mnt", "opt", "run", "srv", "var/lib", "var/log"} {
		// A pod or a shared folder may have put something else there.
		_ = root.MkdirAll(dir, 0o755)
	}
	if root.Mkdir("tmp", 0o777) == nil {
		err = root.Chmod("tmp", 0o777|fs.ModeSticky)
	}
	return &Store{Config: config, pods: map[types.UID]*mounted{}}, err
}

// The parts of a pod's directories.
const (
	volumesDir  = "volumes"
	subPathsDir = "volume-subpaths"
	messagesDir = "containers"
)

func (s *Store) onDisk(uid types.UID, elem ...string) string {
	return filepath.Join(s.Disk, "pods", string(uid), filepath.Join(elem...))
}

func (s *Store) inMemory(uid types.UID, elem ...string) string {
	return filepath.Join(s.Memory, "pods", string(uid), filepath.Join(elem...))
}

// LogDirectory holds the logs of a pod's containers.
func (s *Store) LogDirectory(uid types.UID) string { return s.onDisk(uid, "logs") }

// PodDirectory holds all that a pod has on the node's disk, apart from its containers' writable layers.
func (s *Store) PodDirectory(uid types.UID) string { return s.onDisk(uid) }

// Paths says where the files are of each volume that a pod has set up.
func (s *Store) Paths(uid types.UID) map[string]string {
	s.mu.Lock()
	pod := s.pods[uid]
	s.mu.Unlock()
	paths := map[string]string{}
	if pod != nil {
		pod.mu.Lock()
		defer pod.mu.Unlock()
		for name, where := range pod.volumes {
			paths[name] = where.path
		}
	}
	return paths
}

func (s *Store) pod(uid types.UID) *mounted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pods[uid] == nil {
		s.pods[uid] = &mounted{volumes: map[string]location{}, tokens: map[tokenKey]token{}}
	}
	return s.pods[uid]
}

// setup is one call of Mount.
type setup struct {
	*Store
	*mounted
	podspec.Fields
	sources   *objects.Reader
	refreshAt time.Time
}

func (s *setup) refreshBy(t time.Time) { s.refreshAt = timing.Sooner(s.refreshAt, t) }

// Mount sets up the volumes that a pod's containers use, or brings them up to
// date. It says when to call it again, if time alone calls for that. The error
// joins one for each volume that failed.
func (s *Store) Mount(ctx context.Context, fields podspec.Fields, sources *objects.Reader) (refreshAt time.Time, err error) {
	pod := fields.Pod
	// Other users of the machine are kept out here, and modes further down are the pod's to choose.
	if err := errors.Join(os.MkdirAll(s.onDisk(pod.UID), 0o750), os.MkdirAll(s.inMemory(pod.UID), 0o750)); err != nil {
		return time.Time{}, err
	}
	set := &setup{Store: s, mounted: s.pod(pod.UID), Fields: fields, sources: sources}
	var failures []error
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if !used(pod, volume.Name) {
			continue
		}
		where, err := set.volume(ctx, volume)
		if err != nil {
			failures = append(failures, fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", volume.Name, err))
			continue
		}
		set.mounted.mu.Lock()
		set.volumes[volume.Name] = where
		set.mounted.mu.Unlock()
	}
	return set.refreshAt, errors.Join(failures...)
}

func used(pod *v1.Pod, volume string) bool {
	for c := range podrefs.Containers(&pod.Spec) {
		if slices.ContainsFunc(c.VolumeMounts, func(mount v1.VolumeMount) bool { return mount.Name == volume }) {
			return true
		}
	}
	return false
}

func (s *setup) volume(ctx context.Context, volume *v1.Volume) (location, error) {
	switch {
	case volume.EmptyDir != nil:
		return s.emptyDir(ctx, volume.Name, volume.EmptyDir)
	case volume.ConfigMap != nil, volume.Secret != nil, volume.DownwardAPI != nil, volume.Projected != nil:
		return s.project(ctx, volume)
	}
	// A volume on the node is looked for once. Containers keep it whatever becomes of its claim.
	if known, ok := s.volumes[volume.Name]; ok {
		return known, nil
	}
	switch {
	case volume.HostPath != nil:
		return s.hostPath(volume.HostPath, 0o755)
	case volume.PersistentVolumeClaim != nil, volume.Ephemeral != nil:
		return s.claim(ctx, volume)
	}
	return location{}, unsupported(&volume.VolumeSource)
}

// unsupported names the one field that is set in a volume's source.
func unsupported(source any) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(source)
	if err != nil {
		return err
	}
	return fmt.Errorf("volumes of type %s are not supported on this node", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
}

// Unmount deletes the volumes of a pod that has ended. Its logs and termination messages stay.
func (s *Store) Unmount(uid types.UID) error {
	s.mu.Lock()
	delete(s.pods, uid)
	s.mu.Unlock()
	// These lead into volumes that outlive the pod, so they are never deleted recursively.
	if err := eachEntry(s.inMemory(uid, subPathsDir), func(path string) error { return errors.Join(unmount(path), os.Remove(path)) }); err != nil {
		return err
	}
	if err := eachEntry(s.inMemory(uid, volumesDir), unmount); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(s.inMemory(uid)), os.RemoveAll(s.onDisk(uid, volumesDir)))
}

// Remove deletes all that the node holds for a pod.
func (s *Store) Remove(uid types.UID) error {
	if err := s.Unmount(uid); err != nil {
		return err
	}
	return os.RemoveAll(s.onDisk(uid))
}

// Pods lists the pods that have files here.
func (s *Store) Pods() (uids []types.UID, err error) {
	err = eachEntry(s.onDisk(""), func(path string) error {
		uids = append(uids, types.UID(filepath.Base(path)))
		return nil
	})
	return uids, err
}

// eachEntry takes a missing directory for an empty one.
func eachEntry(dir string, do func(path string) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, do(filepath.Join(dir, entry.Name())))
	}
	return err
}

// unmount takes away every mount at a path, which may have none.
func unmount(path string) error {
	for {
		switch err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); {
		case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOENT):
			return nil
		case err != nil:
			return fmt.Errorf("unmount %s: %w", path, err)
		}
	}
}
