package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/stateformat"
)

// format is the version of a node's records, the keeper's among them.
const format = 1

// record is what the next agent needs to know of a sandbox or a container.
// How a container ran and ended is in the keeper's record beside it.
type record struct {
	Format    int
	Sandbox   *sandboxRecord   `json:",omitzero"`
	Container *containerRecord `json:",omitzero"`
}

type sandboxRecord struct {
	Config    *cri.PodSandboxConfig
	CreatedAt int64
	Address   string
}

type containerRecord struct {
	SandboxID string
	Status    *cri.ContainerStatus
}

func (r *Runtime) recordPath(id string) string { return filepath.Join(r.layout.Kept(id), "record") }

// save sends a record on its way to the disk without waiting, which would add
// milliseconds to each start. Only a power cut of the machine itself in the
// next few seconds can lose it, and then the pod's status has the restart count.
func (r *Runtime) save(id string, rec record) error {
	rec.Format = format
	data, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	path := r.recordPath(id)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // only a hint
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (r *Runtime) load(id string) (rec record, err error) {
	data, err := os.ReadFile(r.recordPath(id))
	if err != nil {
		return rec, err
	}
	switch err := json.Unmarshal(data, &rec); {
	case rec.Format > format:
		return record{}, stateformat.Newer(r.recordPath(id), rec.Format, format)
	case err != nil:
		return record{}, fmt.Errorf("decode %s: %w", r.recordPath(id), err)
	case (rec.Sandbox == nil || rec.Sandbox.Config.GetMetadata() == nil) && (rec.Container == nil || rec.Container.Status.GetMetadata() == nil):
		return record{}, fmt.Errorf("%s describes no sandbox or container", r.recordPath(id))
	}
	return rec, nil
}

// makeDirs makes the two directories of a new sandbox or container.
func (r *Runtime) makeDirs(id string) error {
	return errors.Join(os.Mkdir(r.layout.Kept(id), 0o700), os.Mkdir(r.layout.Live(id), 0o700))
}

// discard removes whatever exists of a sandbox's or container's files. The
// record goes first, so that the next agent finishes an interrupted discard.
func (r *Runtime) discard(id string) error {
	if err := os.RemoveAll(r.recordPath(id)); err != nil {
		return err
	}
	if err := r.discardLive(id); err != nil {
		return err
	}
	// libcontainer leaves its state behind if it could not remove the cgroup.
	return errors.Join(os.RemoveAll(filepath.Join(r.layout.Libcontainer(), id)), r.images.Release(r.layout.Kept(id)), os.RemoveAll(r.layout.Kept(id)))
}

// discardLive unmounts and removes what is in memory. It never descends into a mount.
func (r *Runtime) discardLive(id string) error {
	dir := r.layout.Live(id)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // Remove fails if a mount stays
		err = errors.Join(err, os.Remove(path))
	}
	return errors.Join(err, os.Remove(dir))
}
