// Package imagebuild packs files of this machine into a container image.
package imagebuild

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Image is an image of one layer.
type Image struct {
	Tags   []string
	Config v1.Config
	// Programs maps paths in the image to the files on this machine that are copied there.
	Programs map[string]string
	// Texts maps paths in the image to their contents.
	Texts map[string]string
	// Dirs are empty directories that anyone may write to.
	Dirs []string
}

// Write writes the image as `docker save` would. The layer is not compressed,
// because its reader is on the same machine.
func (i Image) Write(w io.Writer) error {
	digest, size := sha256.New(), new(counter)
	if err := i.writeLayer(io.MultiWriter(digest, size)); err != nil {
		return err
	}
	config, err := json.Marshal(v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: i.Config,
		RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{{Algorithm: "sha256", Hex: fmt.Sprintf("%x", digest.Sum(nil))}}},
	})
	if err != nil {
		return err
	}
	configName := fmt.Sprintf("%x.json", sha256.Sum256(config))
	manifest, err := json.Marshal(tarball.Manifest{{Config: configName, RepoTags: i.Tags, Layers: []string{"layer.tar"}}})
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	if err := addTexts(archive, map[string]string{"manifest.json": string(manifest), configName: string(config)}); err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: "layer.tar", Mode: 0o644, Size: int64(*size)}); err != nil {
		return err
	}
	if err := i.writeLayer(archive); err != nil {
		return err
	}
	return archive.Close()
}

func (i Image) writeLayer(w io.Writer) error {
	layer := tar.NewWriter(w)
	for _, dir := range i.Dirs {
		if err := layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: entry(dir) + "/", Mode: 0o1777}); err != nil {
			return err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(i.Programs)) {
		if err := addProgram(layer, path, i.Programs[path]); err != nil {
			return fmt.Errorf("copy %s into an image: %w", i.Programs[path], err)
		}
	}
	if err := addTexts(layer, i.Texts); err != nil {
		return err
	}
	return layer.Close()
}

func addProgram(w *tar.Writer, path, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := w.WriteHeader(&tar.Header{Name: entry(path), Mode: 0o755, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return err
}

func addTexts(w *tar.Writer, texts map[string]string) error {
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		if err := w.WriteHeader(&tar.Header{Name: entry(path), Mode: 0o644, Size: int64(len(texts[path]))}); err != nil {
			return err
		}
		if _, err := io.WriteString(w, texts[path]); err != nil {
			return err
		}
	}
	return nil
}

func entry(path string) string { return strings.TrimPrefix(path, "/") }

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
