package logs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

// recheck is how soon a follower notices an exit, which writes nothing, or any output if inotify is not to be had.
const recheck = 100 * time.Millisecond

func (r *reader) follow(ctx context.Context) error {
	var changes <-chan fsnotify.Event
	var overflows <-chan error
	if watcher, err := fsnotify.NewWatcher(); err == nil {
		defer watcher.Close()
		if watcher.Add(filepath.Dir(r.path)) == nil {
			changes, overflows = watcher.Events, watcher.Errors
		}
	}
	ticker := time.NewTicker(recheck)
	defer ticker.Stop()
	for {
		// Both are asked before reading, so that nothing can be written between the last read and leaving a file.
		running := r.options.While()
		next, err := r.successor()
		if err != nil {
			return err
		}
		err = r.drain(ctx)
		if next != nil {
			err = errors.Join(err, r.file.Close())
			r.file, r.record = next, r.record[:0]
			r.in.Reset(next)
		}
		if err != nil || next == nil && !running {
			return err
		}
		if next == nil {
			select {
			case <-changes:
			case <-overflows:
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
	}
}

// successor opens the file that came after the one being read, or returns nil if that is still the log.
func (r *reader) successor() (*os.File, error) {
	reading, err := r.file.Stat()
	if err != nil {
		return nil, err
	}
	if current, err := os.Stat(r.path); err != nil || os.SameFile(reading, current) {
		return nil, nil
	}
	// The log is opened before the listing, so a rotation in between shows up in the listing.
	current, err := os.Open(r.path)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	rotated := rotatedFiles(r.path)
	after := slices.IndexFunc(rotated, func(f fs.FileInfo) bool { return os.SameFile(f, reading) }) + 1
	if after == len(rotated) {
		return current, nil
	}
	next, err := os.Open(filepath.Join(filepath.Dir(r.path), rotated[after].Name()))
	return next, errors.Join(ignoreMissing(err), current.Close())
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// open opens the log, or its last file in the instant between two.
func open(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if rotated := rotatedFiles(path); len(rotated) > 0 {
			return os.Open(filepath.Join(filepath.Dir(path), rotated[len(rotated)-1].Name()))
		}
	}
	return file, err
}

// rotatedFiles lists a log's earlier files, oldest first. Their names add the time of rotation to the log's.
func rotatedFiles(path string) (files []fs.FileInfo) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // a log that is gone has none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(path)+".") {
			if info, err := entry.Info(); err == nil {
				files = append(files, info)
			}
		}
	}
	return files
}

// Size is how many bytes and files a log takes, with its rotated files.
func Size(path string) (bytes, files uint64) {
	all := rotatedFiles(path)
	if current, err := os.Stat(path); err == nil {
		all = append(all, current)
	}
	for _, file := range all {
		bytes += uint64(file.Size())
	}
	return bytes, uint64(len(all))
}
