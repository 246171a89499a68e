package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/runtime/image/oci"
	"github.com/coracle/coracle/internal/stateformat"
)

// format is the version of the store on disk.
const format = 1

// ShortID is how many digits of an ID are enough to name an image.
const ShortID = 12

type index struct {
	Format     int                      `json:"format"`
	Names      map[string]binding       `json:"names"`
	Images     map[digest.Digest]record `json:"images"`
	LayerSizes map[digest.Digest]int64  `json:"layerSizes"`
}

// binding is what a name stands for.
type binding struct {
	ID     digest.Digest `json:"id"`
	Loaded bool          `json:"loaded,omitempty"`
}

type record struct {
	Platform string              `json:"platform"`
	Config   ocispec.ImageConfig `json:"config"`
	// Layers are chain IDs, lowest first.
	Layers []digest.Digest `json:"layers"`
}

func (s *Store) readIndex() (*index, error) {
	x := &index{Names: map[string]binding{}, Images: map[digest.Digest]record{}, LayerSizes: map[digest.Digest]int64{}}
	data, err := os.ReadFile(s.path("index.json"))
	if errors.Is(err, fs.ErrNotExist) {
		// The index is written before the first layer, so look for it again after one.
		if layers, _ := os.ReadDir(s.path("layers")); len(layers) > 0 && !exists(s.path("index.json")) {
			return nil, s.damaged(errors.New("it is missing"))
		}
		return x, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the image store: %w", err)
	}
	if err = json.Unmarshal(data, x); x.Format > format {
		return nil, stateformat.Newer("the image store "+s.dir, x.Format, format)
	} else if err == nil {
		err = x.validate()
	}
	if err != nil {
		return nil, s.damaged(err)
	}
	return x, nil
}

func (s *Store) damaged(cause error) error {
	return fmt.Errorf("%s is damaged: %w; restore it from a backup, or stop every cluster, delete the directory %s and load your images again",
		s.path("index.json"), cause, s.dir)
}

// Check says whether the store is damaged, or has a newer format.
func (s *Store) Check() error {
	_, err := s.readIndex()
	return err
}

func (s *Store) writeIndex(x *index) error {
	x.Format = format
	data, err := json.Marshal(x)
	if err != nil {
		return err
	}
	return atomicfile.Write(s.path("index.json"), data, 0o600)
}

func (x *index) validate() error {
	if x.Format < 1 || x.Names == nil || x.Images == nil || x.LayerSizes == nil {
		return errors.New("it does not list images")
	}
	for name, b := range x.Names {
		if len(x.Images[b.ID].Layers) == 0 {
			return fmt.Errorf("%s names no image", name)
		}
	}
	for id, image := range x.Images {
		for _, d := range append([]digest.Digest{id}, image.Layers...) {
			if err := d.Validate(); err != nil {
				return fmt.Errorf("%q: %w", d, err)
			}
		}
	}
	return nil
}

// find also returns the normalized name, unless it was given an ID.
func (x *index) find(nameOrID string) (id digest.Digest, name string, err error) {
	if id = digest.Digest(nameOrID); id.Validate() != nil {
		if name, err = oci.Normalize(nameOrID); err != nil {
			return "", "", fmt.Errorf("%w: %w", ErrNotFound, err)
		}
		id = x.Names[name].ID
	}
	if _, ok := x.Images[id]; !ok {
		return "", "", fmt.Errorf("%w: %s", ErrNotFound, nameOrID)
	}
	return id, name, nil
}

func (x *index) findShortID(short string) (digest.Digest, error) {
	digits := strings.TrimPrefix(short, "sha256:")
	for id := range x.Images {
		if len(digits) >= ShortID && strings.HasPrefix(id.Encoded(), digits) {
			return id, nil
		}
	}
	return "", fmt.Errorf("%w: %s", ErrNotFound, short)
}

func (x *index) namesOf(id digest.Digest) (names []string) {
	for name, b := range x.Names {
		if b.ID == id {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// bind points a name at an image. A pull never takes a name that was loaded by hand.
func (x *index) bind(name string, to binding) {
	old := x.Names[name]
	if old.Loaded && !to.Loaded {
		return
	}
	x.Names[name] = to
	if !old.Loaded || old.ID == to.ID {
		return
	}
	// Garbage collection would never take a loaded image that a newer build has left with only its digest.
	if !slices.ContainsFunc(x.namesOf(old.ID), func(name string) bool { return !oci.IsDigested(name) }) {
		x.forget(old.ID, func(b binding) bool { return b.Loaded })
	}
}

// forget removes those of an image's names that match.
func (x *index) forget(id digest.Digest, match func(binding) bool) {
	maps.DeleteFunc(x.Names, func(_ string, b binding) bool { return b.ID == id && match(b) })
}

// prune drops the images without a name, and returns the layers of the rest.
func (x *index) prune() (layers map[digest.Digest]bool) {
	named := map[digest.Digest]bool{}
	layers = map[digest.Digest]bool{}
	for _, b := range x.Names {
		named[b.ID] = true
		for _, chainID := range x.Images[b.ID].Layers {
			layers[chainID] = true
		}
	}
	maps.DeleteFunc(x.Images, func(id digest.Digest, _ record) bool { return !named[id] })
	return layers
}
