package image

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/coracle/coracle/internal/runtime/image/archive"
	"github.com/coracle/coracle/internal/runtime/image/oci"
)

// LoadOptions are the choices in loading an archive.
type LoadOptions struct {
	// Name is given to the archive's one image, in place of any that it has.
	Name string
	// Repository names an image that its archive leaves without a name, or with only a tag.
	Repository string
	// Progress, if set, is told of each finished layer, one call at a time.
	Progress func(name string, layers, of int)
}

// Load stores every image of a `docker save` or OCI archive, or none, and
// returns their names. Pods use them whatever their pull policy says.
func (s *Store) Load(ctx context.Context, r io.Reader, options LoadOptions) (names []string, err error) {
	work, err := s.await(ctx, "load-"+rand.Text())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, work.remove()) }()
	spool, err := os.Create(filepath.Join(work.dir, "archive"))
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil { // so that a crash does not leave it behind
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = spool.Close() })() // ends a long copy
	images, err := archive.Read(r, spool, s.maxSize)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	sources, err := options.name(images)
	if err != nil {
		return nil, err
	}
	im := importer{store: s, work: work, loaded: true, report: options.reporter()}
	if err := im.run(ctx, sources); err != nil {
		return nil, err
	}
	return shownNames(sources), nil
}

// name makes sure that each image has a name of its own.
func (o LoadOptions) name(images []archive.Image) ([]oci.Source, error) {
	sources := make([]oci.Source, len(images))
	owners := map[string]oci.Source{}
	for i, image := range images {
		chosen := o.Name
		if chosen == "" && len(image.Names) == 0 {
			if o.Repository == "" {
				return nil, errors.New("its image has no name; give it one with --tag NAME:TAG")
			}
			chosen = o.Repository + ":" + cmp.Or(image.Tag, "latest")
		}
		if chosen != "" {
			name, err := oci.Normalize(chosen)
			if err != nil {
				return nil, fmt.Errorf("%w; name the image with --tag NAME:TAG", err)
			}
			image.Names = []string{name}
		}
		for _, name := range image.Names {
			if owner, taken := owners[name]; taken && owner.ID != image.ID {
				return nil, fmt.Errorf("it holds several images that would all be named %s; save them by name, or one to an archive", oci.Familiar(name))
			}
			owners[name] = image.Source
		}
		sources[i] = image.Source
	}
	return sources, nil
}

func (o LoadOptions) reporter() func(oci.Source, int, int) {
	if o.Progress == nil {
		return nil
	}
	var one sync.Mutex
	return func(source oci.Source, done, total int) {
		one.Lock()
		defer one.Unlock()
		o.Progress(source.Names[0], done, total)
	}
}

// shownNames leaves out the digests of images that have a tag.
func shownNames(sources []oci.Source) (names []string) {
	for _, source := range sources {
		for i, name := range source.Names {
			if (i == 0 || !oci.IsDigested(name)) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// AddPulled stores an image from a registry, reading only what the store lacks.
// Pulls of one image take turns, in whichever process, so only the first downloads it.
func (s *Store) AddPulled(ctx context.Context, source oci.Source) (err error) {
	work, err := s.await(ctx, "pull-"+source.ID.Encoded())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, work.remove()) }()
	if err := s.rename(source); !errors.Is(err, ErrNotFound) {
		return err
	}
	im := importer{store: s, work: work}
	return im.run(ctx, []oci.Source{source})
}

// rename gives a pulled image's names to the copy that the store has.
func (s *Store) rename(source oci.Source) error {
	x, err := s.readIndex()
	if err != nil {
		return err
	}
	if _, stored := x.Images[source.ID]; !stored {
		return ErrNotFound
	}
	if !slices.ContainsFunc(source.Names, func(name string) bool { return x.Names[name].ID != source.ID }) {
		return nil
	}
	return s.update(func(x *index) error {
		_, _, err := x.find(source.ID.String())
		for _, name := range source.Names {
			x.bind(name, binding{ID: source.ID})
		}
		return err
	})
}
