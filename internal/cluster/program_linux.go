package cluster

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
)

const self = "/proc/self/exe"

// earlyProgram is package early/alone, built. scripts/release lays it over the empty
// file. In any other build this program does that one's work, only more slowly.
//
//go:embed early.bin
var earlyProgram string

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
	whole := filepath.Join(programs, identity)
	early := whole + "-early"
	_, wholeErr := os.Stat(whole)
	if _, err := os.Stat(early); err != nil || wholeErr != nil {
		if err := errors.Join(empty(programs), copyProgram(self, whole)); err != nil {
			return err
		}
		if earlyProgram == "" {
			err = link(whole, early)
		} else {
			err = writeProgram(strings.NewReader(earlyProgram), early)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(link(whole, dir.Program()), link(early, dir.EarlyProgram()))
}

// link copies where it cannot link.
func link(from, to string) error {
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	if os.Link(from, to) != nil {
		return copyProgram(from, to)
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

func copyProgram(from, to string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return writeProgram(file, to)
}

func writeProgram(from io.Reader, path string) error {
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
