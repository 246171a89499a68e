// Package diskuse measures the disk space that a directory takes.
package diskuse

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Use is what a directory and everything in it take.
type Use struct{ Bytes, Inodes int64 }

// Of counts a file with several names once, and leaves out what is mounted
// inside dir and what is deleted meanwhile. A directory that does not exist takes nothing.
func Of(ctx context.Context, dir string) (use Use, err error) {
	const blockSize = 512
	linked := map[uint64]bool{}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Statx_t
		if err == nil {
			err = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS, &stat)
		}
		switch mounted := path != dir && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0; {
		// A pod can replace a directory under us, or make a tree deeper than a path is long.
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG):
			return nil
		case err != nil:
			return &fs.PathError{Op: "measure", Path: path, Err: err}
		case mounted && entry.IsDir():
			return fs.SkipDir
		case mounted || linked[stat.Ino]:
			return nil
		case stat.Nlink > 1 && !entry.IsDir():
			linked[stat.Ino] = true
		}
		use.Bytes += int64(stat.Blocks) * blockSize
		use.Inodes++
		return ctx.Err()
	})
	return use, err
}
