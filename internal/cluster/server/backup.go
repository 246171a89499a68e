package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/cluster/spec"
)

// Backup writes a snapshot of the cluster's etcd. What was at path stays until the new file is whole and checked.
func (a Admin) Backup(ctx context.Context, path string) (size int64, err error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is there already, and is not a file; name a file for the backup", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, fmt.Errorf("write %s: %w", path, err)
	}
	stream, err := a.CoreV1().RESTClient().Get().AbsPath(api.BackupPath).Stream(ctx)
	if err == nil {
		defer stream.Close()
		size, err = io.Copy(file, stream)
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = store.CheckSnapshot(file.Name())
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("back up to %s: %w", path, err), os.Remove(file.Name()))
	}
	return size, nil
}

// Restore makes a backup the embedded etcd of dir, whose server must not be running.
// An etcd that is there is moved aside, to the path that Restore returns.
func Restore(ctx context.Context, dir spec.Dir, path string) (aside string, err error) {
	earlier, err := earlierRun(dir)
	if err != nil {
		return "", err
	}
	if earlier != nil && len(earlier.Etcd) > 0 {
		return "", fmt.Errorf("cluster %q is in an external etcd; restore each member of that with etcdutl, or restore to the embedded etcd under another --name", dir.Name())
	}
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return "", err
	}
	scratch := dir.Etcd() + ".restoring"
	staging := filepath.Join(scratch, "etcd")
	if err := os.RemoveAll(scratch); err != nil {
		return "", err
	}
	defer func() {
		err = errors.Join(err, os.RemoveAll(scratch))
		_ = os.Remove(string(dir)) // only if it is empty
	}()
	restored, err := stage(ctx, path, staging)
	if err != nil {
		return "", fmt.Errorf("restore %s: %w", path, err)
	}
	aside = dir.Etcd() + ".until-" + time.Now().UTC().Format("20060102T150405.000")
	if err := os.Rename(dir.Etcd(), aside); errors.Is(err, fs.ErrNotExist) {
		aside = ""
	} else if err != nil {
		return "", err
	}
	if err := os.Rename(staging, dir.Etcd()); err != nil {
		return aside, err
	}
	// The server writes its real address when it starts.
	return aside, dir.Save(restored.description(dir, netip.AddrPortFrom(spec.Loopback(), spec.APIPort), spec.Server{Advertise: spec.Loopback()}))
}

// stage unpacks a backup, and opens it to see that a server could.
func stage(ctx context.Context, path, staging string) (*charter, error) {
	if err := store.Restore(path, staging); err != nil {
		return nil, err
	}
	opened, err := store.OpenEmbedded(ctx, staging)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	restored, err := readCharter(ctx, opened)
	if err == nil && restored == nil {
		err = errors.New("it is a snapshot of an etcd that no `coracle server` has used")
	}
	return restored, err
}
