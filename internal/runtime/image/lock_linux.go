package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/runtime/image/layer"
)

// flock locks a directory until the result is closed or the process ends.
func flock(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), file.Close())
	}
	return file, nil
}

// reading keeps the index as it is and every layer in place while fn runs.
func (s *Store) reading(fn func(*index) error) error { return s.locked(unix.LOCK_SH, fn) }

// writing lets fn alone use the store.
func (s *Store) writing(fn func(*index) error) error { return s.locked(unix.LOCK_EX, fn) }

func (s *Store) locked(how int, fn func(*index) error) error {
	lock, err := flock(s.dir, how)
	if err != nil {
		return err
	}
	defer lock.Close()
	x, err := s.readIndex()
	if err != nil {
		return err
	}
	return fn(x)
}

// workspace is a directory in tmp that one goroutine has to itself.
type workspace struct {
	dir  string
	lock *os.File
}

var errBusy = errors.New("someone else is working there")

// claim takes the workspace of this name, with whatever a dead process left in it.
func (s *Store) claim(name string) (*workspace, error) {
	dir := s.path("tmp", name)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	lock, err := flock(dir, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
		return nil, errBusy
	} else if err != nil {
		return nil, err
	}
	// Its last owner may have removed it between our opening and our locking it.
	locked, _ := lock.Stat()
	if current, err := os.Stat(dir); err != nil || !os.SameFile(locked, current) {
		return nil, errors.Join(errBusy, lock.Close())
	}
	return &workspace{dir: dir, lock: lock}, nil
}

// await claims a workspace once it is free. A blocking flock could not be cancelled.
func (s *Store) await(ctx context.Context, name string) (*workspace, error) {
	for delay := time.Millisecond; ; delay = min(2*delay, 100*time.Millisecond) {
		if w, err := s.claim(name); !errors.Is(err, errBusy) {
			return w, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(delay):
		}
	}
}

// flush puts everything written so far on disk. One call costs far less than an fsync for each file.
func (w *workspace) flush() error { return unix.Syncfs(int(w.lock.Fd())) }

func (w *workspace) remove() error { return errors.Join(layer.Remove(w.dir), w.lock.Close()) }
