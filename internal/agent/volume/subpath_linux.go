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
)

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
