package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
)

const self = "/proc/self/exe"

// installProgram gives the cluster a copy of this program, since `go run`
// deletes the original and an upgrade replaces it. The home keeps the latest
// copy, and clusters link to it, so only the first start pays for copying.
func installProgram(dir spec.Dir) error {
	programs := dir.Home().Programs()
	if err := errors.Join(os.MkdirAll(programs, 0o700), os.MkdirAll(filepath.Dir(dir.Program()), 0o700)); err != nil {
		return err
	}
	lock, err := filelock.Wait(context.Background(), programs, func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	identity, err := programIdentity()
	if err != nil {
		return err
	}
	latest := filepath.Join(programs, identity)
	if _, err := os.Stat(latest); err != nil {
		if err := errors.Join(empty(programs), copyProgram(latest)); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(dir.Program()); err != nil {
		return err
	}
	if os.Link(latest, dir.Program()) != nil {
		return copyProgram(dir.Program())
	}
	return nil
}

// programIdentity includes the machine's boot, which spares syncing the copy:
// one that a crash may have damaged is never used again.
func programIdentity() (string, error) {
	info, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	stat := info.Sys().(*syscall.Stat_t)
	sum := sha256.Sum256(fmt.Append(boot, stat.Dev, stat.Ino, stat.Size, stat.Mtim))
	return fmt.Sprintf("%x", sum[:8]), nil
}

func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

func copyProgram(path string) error {
	from, err := os.Open(self)
	if err != nil {
		return err
	}
	defer from.Close()
	partial := path + ".partial"
	to, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return os.Rename(partial, path)
}
