package image

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	"golang.org/x/sync/errgroup"

	"github.com/coracle/coracle/internal/runtime/image/layer"
	"github.com/coracle/coracle/internal/runtime/image/oci"
)

// parallelLayers is how many layers are fetched and unpacked at once, as in Docker.
const parallelLayers = 3

// importer adds some images to the store, all or none.
type importer struct {
	store *Store
	work  *workspace
	// loaded is set for an archive. Its names win over pulls, and layers that
	// the store has already are still read, so that a corrupt archive never passes.
	loaded bool
	// report is told of each finished layer. Calls may overlap.
	report func(source oci.Source, done, total int)

	unpacked atomic.Int64
	held     []digest.Digest
	images   map[digest.Digest]record
	layers   map[digest.Digest]*newLayer
}

// newLayer is a layer in the workspace.
type newLayer struct {
	dir string
	*layer.Layer
}

// step is the work on one layer of an image.
type step struct {
	blob   oci.Blob
	diffID digest.Digest
	dir    string
	// into is nil if the layer need not be unpacked.
	into *newLayer
}

func (im *importer) run(ctx context.Context, sources []oci.Source) error {
	im.images, im.layers = map[digest.Digest]record{}, map[digest.Digest]*newLayer{}
	for _, source := range sources {
		if err := im.stage(ctx, source); err != nil {
			return fmt.Errorf("image %s: %w", oci.Familiar(source.Names[0]), err)
		}
	}
	if len(im.layers) > 0 {
		if err := im.work.flush(); err != nil {
			return fmt.Errorf("write layers to disk: %w", err)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return im.store.update(func(x *index) error { return im.commit(x, sources) })
}

// stage checks an image, and leaves the layers that the store lacks in the workspace.
func (im *importer) stage(ctx context.Context, source oci.Source) error {
	config, err := source.ReadConfig()
	if err != nil {
		return err
	}
	blobs, diffIDs := source.Layers, config.RootFS.DiffIDs
	if len(blobs) == 0 { // overlayfs needs a lower directory
		blobs, diffIDs = []oci.Blob{emptyBlob}, []digest.Digest{digest.FromBytes(nil)}
	}
	for _, diffID := range diffIDs {
		if err := diffID.Validate(); err != nil {
			return fmt.Errorf("its config names the layer %q: %w", diffID, err)
		}
	}
	chainIDs := identity.ChainIDs(slices.Clone(diffIDs))
	steps, err := im.plan(blobs, diffIDs, chainIDs)
	if err != nil {
		return err
	}
	if err := im.unpack(ctx, source, steps); err != nil {
		return err
	}
	im.images[source.ID] = record{Platform: cmp.Or(config.OS, "linux") + "/" + config.Architecture, Config: config.Config, Layers: chainIDs}
	return settle(steps)
}

func emptyBlob() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(nil)), nil }

// plan finds which layers are new, and holds the others so that they stay.
func (im *importer) plan(blobs []oci.Blob, diffIDs, chainIDs []digest.Digest) (steps []step, err error) {
	im.held = append(im.held, chainIDs...)
	err = im.store.reading(func(x *index) error {
		for i, chainID := range chainIDs {
			s := step{blob: blobs[i], diffID: diffIDs[i], dir: im.store.layerDir(chainID)}
			if staged := im.layers[chainID]; staged != nil {
				s.dir = staged.dir
			} else if _, stored := x.LayerSizes[chainID]; !stored || !exists(s.dir) {
				s.dir = filepath.Join(im.work.dir, rand.Text())
				s.into = &newLayer{dir: s.dir}
				im.layers[chainID] = s.into
			}
			steps = append(steps, s)
		}
		return im.store.writeHold(hold{Holder: im.work.dir, Layers: im.held})
	})
	return steps, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (im *importer) unpack(ctx context.Context, source oci.Source, steps []step) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayers)
	var done atomic.Int32
	for i, s := range steps {
		group.Go(func() error {
			if s.into != nil || im.loaded {
				if err := im.read(ctx, s); err != nil {
					return fmt.Errorf("layer %d: %w", i+1, err)
				}
			}
			if im.report != nil {
				im.report(source, int(done.Add(1)), len(steps))
			}
			return nil
		})
	}
	return group.Wait()
}

// read unpacks a layer if it is new, and checks its digests either way.
func (im *importer) read(ctx context.Context, s step) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	blob, err := s.blob()
	if err != nil {
		return err
	}
	defer blob.Close()
	plain, err := oci.Verified(func() (io.ReadCloser, error) { return oci.Decompress(blob) }, s.diffID)()
	if err != nil {
		return err
	}
	defer plain.Close()
	stream := &cancellable{ctx, plain}
	if s.into != nil {
		if s.into.Layer, err = layer.Unpack(stream, s.dir, im.charge); err != nil {
			return err
		}
	}
	// A digest is checked at the end of its stream, which lies past the end of the tar.
	for _, rest := range []io.Reader{stream, blob} {
		if _, err := io.CopyN(io.Discard, rest, im.store.maxSize); !errors.Is(err, io.EOF) {
			return cmp.Or(err, im.tooLarge())
		}
	}
	return nil
}

func (im *importer) charge(bytes int64) error {
	if im.unpacked.Add(bytes) > im.store.maxSize {
		return im.tooLarge()
	}
	return nil
}

func (im *importer) tooLarge() error {
	return fmt.Errorf("unpacked, the image is over the limit of %d GiB", im.store.maxSize>>30)
}

func settle(steps []step) error {
	var lower []string
	for i, s := range steps {
		if s.into != nil {
			if err := s.into.Settle(lower); err != nil {
				return fmt.Errorf("layer %d: %w", i+1, err)
			}
		}
		lower = slices.Insert(lower, 0, s.dir)
	}
	return nil
}

func (im *importer) commit(x *index, sources []oci.Source) error {
	for chainID, staged := range im.layers {
		// One that is there already is whole, for it was flushed before it was moved, and may be mounted.
		if dir := im.store.layerDir(chainID); !exists(dir) {
			if err := os.Rename(staged.dir, dir); err != nil {
				return err
			}
		}
		x.LayerSizes[chainID] = staged.Size
	}
	err := syncDir(im.store.path("layers"))
	for _, source := range sources {
		x.Images[source.ID] = im.images[source.ID]
		for _, name := range source.Names {
			x.bind(name, binding{ID: source.ID, Loaded: im.loaded})
		}
		err = errors.Join(err, im.store.markUsed(source.ID))
	}
	return errors.Join(err, os.Remove(im.store.holdFile(im.work.dir)))
}

// cancellable stops reading when its context ends.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c *cancellable) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	return c.Reader.Read(p)
}
