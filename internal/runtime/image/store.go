// Package image stores container images for every node and cluster of one
// CORACLE_HOME, unpacked and ready for overlayfs.
//
// Any number of processes share a store. index.json says which images exist, and
// is replaced whole once their layers are on disk, so a crash leaves at most
// files that nothing refers to. The next change sweeps those away.
//
//	index.json   images and their names
//	layers/ID    an unpacked layer, by chain ID
//	holds/HASH   the layers that a container or a load is using
//	used/ID      its time is when the image was last used
//	ballast      room that is kept for a full disk
//	tmp/NAME     work in progress, locked by the process doing it
package image

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/coracle/coracle/internal/runtime/image/oci"
)

// MaxSize limits an archive once decompressed, and the images of one load or pull once unpacked.
const MaxSize = 64 << 30

// These carry Image.LastUsed, in RFC 3339, and Image.Held through CRI.
const (
	LastUsedAnnotation = "coracle.dev/last-used"
	HeldAnnotation     = "coracle.dev/held"
)

// ErrNotFound is wrapped by errors about an image that the store lacks.
var ErrNotFound = errors.New("no such image")

// Image is a stored image.
type Image struct {
	// ID is the digest of its config.
	ID string `json:"id"`
	// Names have tags and Digests have digests. Both are spelled out in full.
	Names   []string `json:"names"`
	Digests []string `json:"digests"`
	// Loaded says that it was loaded by hand: under the name that it was found by, or else under any.
	Loaded   bool      `json:"loaded"`
	Platform string    `json:"platform"`
	Size     int64     `json:"size"`
	LastUsed time.Time `json:"lastUsed"`
	// Held says that a container of some cluster uses it. Only List sets it.
	Held bool `json:"held"`

	Config ocispec.ImageConfig `json:"-"`
	// Layers are overlayfs's lower directories, topmost first. There is at least one.
	Layers []string `json:"-"`
}

// Store is a directory of images. It is safe for concurrent use.
type Store struct {
	dir     string
	maxSize int64
}

// Open opens the store in dir, making it if need be.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, maxSize: MaxSize}
	// Layers hold other people's setuid programs, so only the owner may enter.
	for _, sub := range []string{"layers", "holds", "used", "tmp"} {
		if err := os.MkdirAll(s.path(sub), 0o700); err != nil {
			return nil, fmt.Errorf("open the image store: %w", err)
		}
	}
	return s, nil
}

func (s *Store) path(elem ...string) string {
	return filepath.Join(s.dir, filepath.Join(elem...))
}

func (s *Store) layerDir(chainID digest.Digest) string { return s.path("layers", chainID.Encoded()) }

func (s *Store) usedFile(id digest.Digest) string { return s.path("used", id.Encoded()) }

// Find looks an image up by name or by ID.
func (s *Store) Find(nameOrID string) (Image, error) {
	x, err := s.readIndex()
	if err != nil {
		return Image{}, err
	}
	id, name, err := x.find(nameOrID)
	if err != nil {
		return Image{}, err
	}
	image := s.describe(x, id)
	if name != "" {
		image.Loaded = x.Names[name].Loaded
	}
	return image, nil
}

// List returns every image, in order of name.
func (s *Store) List() ([]Image, error) {
	x, err := s.readIndex()
	if err != nil {
		return nil, err
	}
	holds, _, err := s.readHolds()
	if err != nil {
		return nil, err
	}
	images := make([]Image, 0, len(x.Images))
	for id := range x.Images {
		image := s.describe(x, id)
		image.Held = slices.ContainsFunc(holds, func(h hold) bool { return h.Image == id })
		images = append(images, image)
	}
	slices.SortFunc(images, func(a, b Image) int {
		return cmp.Or(slices.Compare(a.Names, b.Names), slices.Compare(a.Digests, b.Digests))
	})
	return images, nil
}

func (s *Store) describe(x *index, id digest.Digest) Image {
	record := x.Images[id]
	image := Image{ID: id.String(), Names: []string{}, Digests: []string{}, Platform: record.Platform, Config: record.Config}
	for _, name := range x.namesOf(id) {
		if oci.IsDigested(name) {
			image.Digests = append(image.Digests, name)
		} else {
			image.Names = append(image.Names, name)
		}
		image.Loaded = image.Loaded || x.Names[name].Loaded
	}
	for _, chainID := range slices.Backward(record.Layers) {
		image.Layers = append(image.Layers, s.layerDir(chainID))
		image.Size += x.LayerSizes[chainID]
	}
	if info, err := os.Stat(s.usedFile(id)); err == nil {
		image.LastUsed = info.ModTime()
	}
	return image
}

// Remove takes away a name, and the image with its last tag. Given an ID, or
// the start of one as `image list` prints it, it takes all the image's names.
// Layers stay for as long as a container holds them.
func (s *Store) Remove(nameOrID string) error {
	return s.update(func(x *index) error {
		id, name, err := x.find(nameOrID)
		if errors.Is(err, ErrNotFound) {
			id, err = x.findShortID(nameOrID)
		}
		if err != nil {
			return err
		}
		delete(x.Names, name)
		hasTag := slices.ContainsFunc(x.namesOf(id), func(name string) bool { return !oci.IsDigested(name) })
		if name == "" || !hasTag {
			x.forget(id, func(binding) bool { return true })
		}
		return nil
	})
}

// RemovePulled is Remove for garbage collection: names that were loaded by hand
// stay, and an image that is gone already is no error.
func (s *Store) RemovePulled(nameOrID string) error {
	err := s.update(func(x *index) error {
		id, _, err := x.find(nameOrID)
		x.forget(id, func(b binding) bool { return !b.Loaded })
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
