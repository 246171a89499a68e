package volume

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// dataLink leads to the present version of a volume. Programs watch for its
// replacement to learn that their configuration has changed.
const dataLink = "..data"

// publish makes dir show files, so that a reader sees all of the old ones or all
// of the new. Each name in dir is a link through dataLink, which one rename switches.
func publish(dir string, files payload, pod *v1.Pod) error {
	for path := range files {
		if !filepath.IsLocal(path) || strings.HasPrefix(filepath.Clean(path), "..") || filepath.Clean(path) == "." {
			return fmt.Errorf("invalid path: %q must be relative, and must not start with '..'", path)
		}
	}
	version, err := os.Readlink(filepath.Join(dir, dataLink))
	if err != nil || !holds(filepath.Join(dir, version), files) {
		if version, err = writeVersion(dir, files, pod); err != nil {
			return err
		}
	}
	if err := link(dir, ".", dir); err != nil {
		return err
	}
	return eachEntry(dir, func(path string) error {
		if name := filepath.Base(path); strings.HasPrefix(name, "..") && name != dataLink && name != version {
			return os.RemoveAll(path)
		}
		return nil
	})
}

// link fills the directory into with a link for each name that the present version has
// in the directory at path, and drops the other links. What is no link is a mount
// point or leads to one. That stays, since removing it would undo the mount.
func link(volume, path, into string) error {
	names := map[string]bool{}
	entries, err := os.ReadDir(filepath.Join(volume, dataLink, path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	for _, entry := range entries {
		names[entry.Name()] = true
		item := filepath.Join(path, entry.Name())
		target := strings.Repeat("../", strings.Count(item, "/")) + filepath.Join(dataLink, item)
		if err := os.Symlink(target, filepath.Join(into, entry.Name())); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return eachEntry(into, func(entry string) error {
		switch info, err := os.Lstat(entry); {
		case err != nil || path == "." && strings.HasPrefix(info.Name(), ".."):
			return err
		case info.IsDir():
			return link(volume, filepath.Join(path, info.Name()), entry)
		case info.Mode().Type() == fs.ModeSymlink && !names[info.Name()]:
			return os.Remove(entry)
		}
		return nil
	})
}

// holds says whether a version has exactly these files. Modes cannot change in a pod's life.
func holds(version string, files payload) bool {
	for path, want := range files {
		if have, err := os.ReadFile(filepath.Join(version, path)); err != nil || !bytes.Equal(have, want.data) {
			return false
		}
	}
	count := 0
	err := filepath.WalkDir(version, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			count++
		}
		return err
	})
	return err == nil && count == len(files)
}

func writeVersion(dir string, files payload, pod *v1.Pod) (name string, err error) {
	version, err := os.MkdirTemp(dir, time.Now().UTC().Format("..2006_01_02_15_04_05."))
	if err != nil {
		return "", err
	}
	err = os.Chmod(version, 0o755)
	for path, content := range files {
		err = errors.Join(err, writeFile(version, path, content))
	}
	link := version + ".link"
	if err = errors.Join(err, giveToGroup(version, pod, readOnly), os.Symlink(filepath.Base(version), link)); err != nil {
		return "", errors.Join(err, os.RemoveAll(version), os.RemoveAll(link))
	}
	return filepath.Base(version), os.Rename(link, filepath.Join(dir, dataLink))
}

// makeDirectories makes each directory of a path below dir, open to every user.
func makeDirectories(dir, path string) error {
	for name := range strings.SplitSeq(path, "/") {
		if dir = filepath.Join(dir, name); name == "." {
			continue
		}
		if err := makeDirectory(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// writeFile sets modes itself, since they must not depend on the agent's umask.
func writeFile(dir, path string, content file) error {
	if err := makeDirectories(dir, filepath.Dir(path)); err != nil {
		return err
	}
	path = filepath.Join(dir, path)
	if err := os.WriteFile(path, content.data, content.mode); err != nil {
		return err
	}
	if content.owner != nil {
		if err := rootless.Users.Check(*content.owner); err != nil {
			return err
		}
		if err := os.Chown(path, int(*content.owner), -1); err != nil {
			return err
		}
	}
	return os.Chmod(path, content.mode)
}
