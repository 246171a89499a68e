package pressure

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/diskuse"
	"github.com/coracle/coracle/internal/runtime"
)

const (
	// bytesPerInode gives a node the inodes that ext4 would give a disk of its size.
	bytesPerInode = 16 << 10
	// A measurement stands until it is maxAge old, or the file system has changed by the slack.
	maxAge      = time.Minute
	byteSlack   = 1 << 20
	inodeSlack  = 100
	restPerWalk = 100 // times as long as the walk took, so that a busy disk costs about 1% of a core
)

// diskMeter measures what a node has on disk: its own files and the images that it could collect.
// That means walking them, so it asks the file system first whether anything has changed.
type diskMeter struct {
	dirs   []string
	images runtime.Images

	mu        sync.Mutex
	use, free diskuse.Use
	at        time.Time
	took      time.Duration
}

func diskLevels(use diskuse.Use, allowance int64) (bytes, inodes Level) {
	return left(allowance, use.Bytes), left(allowance/bytesPerInode, use.Inodes)
}

// forget has the next read measure afresh.
func (d *diskMeter) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.at = time.Time{}
}

func (d *diskMeter) read(ctx context.Context) (diskuse.Use, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var fs unix.Statfs_t
	if err := unix.Statfs(d.dirs[0], &fs); err != nil {
		return d.use, fmt.Errorf("look at the disk of %s: %w", d.dirs[0], err)
	}
	free := diskuse.Use{Bytes: int64(fs.Bfree) * int64(fs.Bsize), Inodes: int64(fs.Ffree)} //nolint:unconvert // Bsize is narrower on some architectures
	differ := func(a, b, slack int64) bool { return max(a-b, b-a) >= slack }
	changed := differ(free.Bytes, d.free.Bytes, byteSlack) || differ(free.Inodes, d.free.Inodes, inodeSlack)
	if age := time.Since(d.at); age < maxAge && (!changed || age < d.took*restPerWalk) {
		return d.use, nil
	}
	start := time.Now()
	use, err := d.measure(ctx)
	if err == nil {
		d.use, d.free, d.at, d.took = use, free, time.Now(), time.Since(start)
	}
	return d.use, err
}

func (d *diskMeter) measure(ctx context.Context) (total diskuse.Use, _ error) {
	for _, dir := range d.dirs {
		use, err := diskuse.Of(ctx, dir)
		if err != nil {
			return total, err
		}
		total.Bytes, total.Inodes = total.Bytes+use.Bytes, total.Inodes+use.Inodes
	}
	images, err := d.images.ListImages(ctx, nil)
	for _, image := range images {
		if !image.Pinned {
			total.Bytes += int64(image.Size)
		}
	}
	return total, err
}
