package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Settle finishes the layer on top of the settled layers lower, topmost first.
//
// An opaque directory becomes a whiteout for each thing that it hides. Overlayfs
// marks one with an attribute whose name depends on who mounts it, and ignores
// the mark on the root, whereas whiteouts mean the same to all.
func (l *Layer) Settle(lower []string) error {
	for _, name := range l.whiteouts {
		if err := l.hide(stack(lower).at(path.Dir(name)), name); err != nil {
			return fmt.Errorf("hide %s: %w", name, err)
		}
	}
	for _, dir := range l.opaque {
		if err := l.hideContents(stack(lower).at(dir), dir); err != nil {
			return fmt.Errorf("hide the contents of %s: %w", dir, err)
		}
	}
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(l.dirs))) {
		header := l.dirs[dir]
		if header == nil {
			header = stack(lower).at(dir).header()
		}
		if dir == "/" {
			header.Mode |= 0o700 // or only root could move the layer into the store
		}
		if err := setAttributes(l.onDisk(dir), header); err != nil {
			return fmt.Errorf("directory %s: %w", dir, err)
		}
	}
	return nil
}

// hide keeps what the lower layers have at name from showing. parent is their view of its directory.
func (l *Layer) hide(parent stack, name string) error {
	if _, isDir := l.dirs[name]; isDir {
		return l.hideContents(parent.enter(path.Base(name)), name)
	}
	// A whiteout with nothing below it would be listed in the container as a broken entry.
	if _, stillThere := l.dirs[path.Dir(name)]; !stillThere || !parent.has(path.Base(name)) {
		return nil
	}
	if err := unix.Mknod(l.onDisk(name), unix.S_IFCHR, 0); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (l *Layer) hideContents(below stack, dir string) error {
	for _, lowerDir := range below {
		entries, err := os.ReadDir(lowerDir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if err := l.hide(below, path.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// stack is the directories that overlayfs merges into one, topmost first.
type stack []string

// enter merges the subdirectories of this name, down to the first entry that is not one.
func (s stack) enter(name string) (merged stack) {
	for _, dir := range s {
		child := filepath.Join(dir, name)
		if info, err := os.Lstat(child); err == nil && !info.IsDir() {
			break
		} else if err == nil {
			merged = append(merged, child)
		}
	}
	return merged
}

func (s stack) at(dir string) stack {
	for name := range strings.SplitSeq(dir, "/") {
		if name != "" {
			s = s.enter(name)
		}
	}
	return s
}

func (s stack) has(name string) bool {
	return slices.ContainsFunc(s, func(dir string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// header describes the merged directory, so that a layer with tmp/x and no tmp/ leaves /tmp as it was.
func (s stack) header() *tar.Header {
	header := &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0)}
	if len(s) == 0 {
		return header
	}
	if info, err := os.Lstat(s[0]); err == nil {
		stat := info.Sys().(*syscall.Stat_t)
		header.Mode, header.Uid, header.Gid, header.ModTime = int64(stat.Mode), int(stat.Uid), int(stat.Gid), info.ModTime()
	}
	if uid, gid, owed := owedOwner(s[0]); owed {
		header.Uid, header.Gid = uid, gid
	}
	return header
}
