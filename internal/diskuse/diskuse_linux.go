// Package diskuse measures the disk space that a directory takes, as `du -x` does.
package diskuse

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// Use is what a directory and everything in it take.
type Use struct{ Bytes, Inodes int64 }

// Of counts a file with several names once, and leaves out other file systems
// and what is deleted meanwhile. A directory that does not exist takes nothing.
func Of(ctx context.Context, dir string) (use Use, err error) {
	const blockSize = 512
	var root *syscall.Stat_t
	linked := map[uint64]bool{}
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		// A tree can be deeper than a path is long. That must not stop the measuring of the rest.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
			return nil
		}
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		if root == nil {
			root = stat
		}
		switch {
		case stat.Dev != root.Dev && entry.IsDir():
			return fs.SkipDir
		case stat.Dev != root.Dev || linked[stat.Ino]:
			return nil
		case stat.Nlink > 1 && !entry.IsDir():
			linked[stat.Ino] = true
		}
		use.Bytes += stat.Blocks * blockSize
		use.Inodes++
		return ctx.Err()
	})
	return use, err
}
