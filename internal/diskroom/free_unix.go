//go:build linux || darwin

package diskroom

import (
	"math"

	"golang.org/x/sys/unix"
)

// Free is how many bytes can be written to the disk that holds path. It is 0
// without a free inode, and vast if the disk does not say.
func Free(path string) int64 {
	var fs unix.Statfs_t
	switch {
	case unix.Statfs(path, &fs) != nil || fs.Blocks == 0:
		return math.MaxInt64
	case fs.Files > 0 && fs.Ffree == 0:
		return 0
	}
	return int64(fs.Bavail * uint64(fs.Bsize))
}
