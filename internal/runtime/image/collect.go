package image

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/coracle/coracle/internal/diskroom"
)

// ballast is given up on a full disk, since removing an image takes a little room.
const ballast = 1 << 20

// update changes the index, and then deletes whatever nothing refers to.
func (s *Store) update(change func(*index) error) error {
	if diskroom.Free(s.dir) < ballast {
		_ = os.Remove(s.path("ballast")) // it may be gone already
	}
	defer func() {
		if diskroom.Check(s.dir) == nil {
			_ = diskroom.SetAside(s.path("ballast"), ballast) // the next change tries again
		}
	}()
	// Deleting a large tree is slow, so under the lock it is only moved here.
	trash, err := s.await(context.Background(), "trash-"+rand.Text())
	if err != nil {
		return err
	}
	err = s.writing(func(x *index) error {
		if x.Format == 0 { // layers without an index would look like damage
			if err := errors.Join(s.writeIndex(x), syncDir(s.dir)); err != nil {
				return err
			}
		}
		if err := change(x); err != nil {
			return err
		}
		needed := x.prune()
		if err := s.addHeld(needed); err != nil {
			return err
		}
		maps.DeleteFunc(x.LayerSizes, func(chainID digest.Digest, _ int64) bool { return !needed[chainID] })
		if err := s.writeIndex(x); err != nil {
			return err
		}
		// Syncing the directory keeps a crash from bringing back an index whose layers are gone.
		return errors.Join(syncDir(s.dir), discardAllBut(needed, s.path("layers"), trash), discardAllBut(x.Images, s.path("used"), trash))
	})
	return errors.Join(err, trash.remove(), s.sweep())
}

func discardAllBut[V any](keep map[digest.Digest]V, dir string, trash *workspace) error {
	kept := map[string]bool{}
	for id := range keep {
		kept[id.Encoded()] = true
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !kept[entry.Name()] {
			err = errors.Join(err, os.Rename(filepath.Join(dir, entry.Name()), filepath.Join(trash.dir, rand.Text())))
		}
	}
	return err
}

// sweep removes the workspaces of processes that died.
func (s *Store) sweep() error {
	entries, err := os.ReadDir(s.path("tmp"))
	for _, entry := range entries {
		if abandoned, claimErr := s.claim(entry.Name()); claimErr == nil {
			err = errors.Join(err, abandoned.remove())
		}
	}
	return err
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
