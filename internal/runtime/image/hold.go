package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
)

// hold keeps layers in the store for as long as the directory Holder exists.
// Deleting a cluster therefore ends its holds, with nobody having to say so.
type hold struct {
	Holder string `json:"holder"`
	// Image is empty for the hold of a load or a pull.
	Image  digest.Digest   `json:"image,omitempty"`
	Layers []digest.Digest `json:"layers"`
}

// Hold finds an image and keeps its layers on disk, even if the image is
// removed, until Release or until the directory holder is gone. It counts as a use.
func (s *Store) Hold(nameOrID, holder string) (image Image, err error) {
	err = s.reading(func(x *index) error {
		id, _, err := x.find(nameOrID)
		if err != nil {
			return err
		}
		err = errors.Join(s.writeHold(hold{Holder: holder, Image: id, Layers: x.Images[id].Layers}), s.markUsed(id))
		image = s.describe(x, id)
		if i := slices.IndexFunc(image.Layers, func(dir string) bool { return !exists(dir) }); i >= 0 {
			return fmt.Errorf("the image is damaged: its layer %s is missing; load it again, or have it pulled afresh with: coracle image remove %s",
				image.Layers[i], id.Encoded()[:ShortID])
		}
		return err
	})
	return image, err
}

// Release ends a hold, and frees the layers that only it was keeping.
func (s *Store) Release(holder string) error {
	orphans := false
	err := s.reading(func(x *index) error {
		held := readHold(s.holdFile(holder))
		needed := x.prune()
		orphans = slices.ContainsFunc(held.Layers, func(chainID digest.Digest) bool { return !needed[chainID] })
		if err := os.Remove(s.holdFile(holder)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	if err != nil || !orphans {
		return err
	}
	return s.update(func(*index) error { return nil })
}

// Tidy frees what was held only by directories that are gone.
func (s *Store) Tidy() error {
	if _, lapsed, err := s.readHolds(); err != nil || len(lapsed) == 0 {
		return err
	}
	return s.update(func(*index) error { return nil })
}

func (s *Store) holdFile(holder string) string {
	return s.path("holds", digest.FromString(holder).Encoded())
}

// writeHold needs the store's lock. It does not sync: no holder survives a power cut.
func (s *Store) writeHold(h hold) error {
	if _, err := os.Stat(h.Holder); err != nil {
		return fmt.Errorf("hold an image: %w", err)
	}
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return os.WriteFile(s.holdFile(h.Holder), data, 0o600)
}

// readHold takes a missing or half-written file for a hold of nothing by nobody.
func readHold(file string) (h hold) {
	if data, err := os.ReadFile(file); err != nil || json.Unmarshal(data, &h) != nil {
		return hold{}
	}
	return h
}

// readHolds returns the holds in force, and the files of those that have lapsed.
func (s *Store) readHolds() (holds []hold, lapsed []string, err error) {
	entries, err := os.ReadDir(s.path("holds"))
	for _, entry := range entries {
		file := s.path("holds", entry.Name())
		held := readHold(file)
		if _, err := os.Stat(held.Holder); errors.Is(err, fs.ErrNotExist) {
			lapsed = append(lapsed, file)
		} else {
			holds = append(holds, held)
		}
	}
	return holds, lapsed, err
}

// addHeld adds the layers that are held, and deletes the holds that have lapsed.
func (s *Store) addHeld(layers map[digest.Digest]bool) error {
	holds, lapsed, err := s.readHolds()
	for _, held := range holds {
		for _, chainID := range held.Layers {
			layers[chainID] = true
		}
	}
	for _, file := range lapsed {
		err = errors.Join(err, os.Remove(file))
	}
	return err
}

func (s *Store) markUsed(id digest.Digest) error { return os.WriteFile(s.usedFile(id), nil, 0o600) }
