// Package overlay mounts overlayfs, with or without root.
package overlay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/linux/rootless"
)

// Mount lays upper over the layers, which come topmost first. Upper does not survive a power cut.
func Mount(target, upper, work string, layers []string) error {
	// Descriptors keep the options within the kernel's one page however many the
	// layers, and free of the commas and colons that a path may have.
	var dirs []string
	for _, path := range append([]string{upper, work}, layers...) {
		dir, err := os.OpenFile(path, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer dir.Close()
		dirs = append(dirs, fmt.Sprintf("/proc/self/fd/%d", dir.Fd()))
	}
	options := fmt.Sprintf("upperdir=%s,workdir=%s,lowerdir=%s,index=off", dirs[0], dirs[1], strings.Join(dirs[2:], ":"))
	if rootless.Inside() { // the usual trusted.* attributes are the machine's root's alone
		options += ",userxattr"
	}
	// Being volatile (Linux 5.10) spares each unmount a sync of the whole disk.
	err := unix.Mount("overlay", target, "overlay", 0, options+",volatile")
	if errors.Is(err, unix.EINVAL) {
		err = unix.Mount("overlay", target, "overlay", 0, options)
	}
	return err
}

// Try says why containers' roots cannot be kept in dir. It leaves nothing there.
func Try(dir string) error {
	scratch, err := os.MkdirTemp(dir, "overlay-")
	if err != nil {
		return err
	}
	err = netns.OnSpareThread(func() error { return tryIn(scratch) })
	if err != nil {
		err = fmt.Errorf("use overlayfs: %w", err)
	}
	return errors.Join(err, os.RemoveAll(scratch))
}

func tryIn(scratch string) error {
	at := func(name string) string { return filepath.Join(scratch, name) }
	for _, name := range []string{"lower/dir", "upper", "work", "merged"} {
		if err := os.MkdirAll(at(name), 0o700); err != nil {
			return err
		}
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return err
	}
	if err := Mount(at("merged"), at("upper"), at("work"), []string{at("lower")}); err != nil {
		return err
	}
	// A file system without whiteouts or extended attributes mounts, and only fails here.
	return errors.Join(os.Remove(at("merged/dir")), os.Mkdir(at("merged/dir"), 0o700), unix.Unmount(at("merged"), unix.MNT_DETACH))
}
