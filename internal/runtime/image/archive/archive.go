// Package archive finds the images in a `docker save` or OCI archive. It never
// extracts a file, so no name in an archive can reach the disk.
package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/coracle/coracle/internal/runtime/image/oci"
	"github.com/coracle/coracle/internal/textfile"
)

// maxNames bounds the images of an archive, and their tags.
const maxNames = 1000

var errTooMany = fmt.Errorf("it has over the limit of %d images or tags; save them to several archives", maxNames)

// Image is one image of an archive.
type Image struct {
	oci.Source
	// Tag is set for an image whose archive gives a tag and no repository.
	Tag string
}

// Read lists the images in r, which may be compressed and, once it is not, holds
// at most limit bytes. They can be read while r and the empty file spool stay open.
func Read(r io.Reader, spool *os.File, limit int64) ([]Image, error) {
	m, err := scan(r, spool, limit)
	if err != nil {
		return nil, err
	}
	var images []Image
	manifest, isDocker := m.find("manifest.json")
	index, isOCI := m.find("index.json")
	switch {
	case isDocker:
		if images, err = m.dockerImages(manifest); err == nil && isOCI {
			err = m.addDigests(images, index)
		}
	case isOCI:
		images, err = m.ociImages(index)
	default:
		return nil, errors.New("it has neither manifest.json nor index.json, so it is truncated or no image archive; " +
			"write one with docker save, not docker export")
	}
	if err == nil && len(images) == 0 {
		return nil, errors.New("it lists no image")
	}
	return images, err
}

func (m *members) decode(name string, into any) error {
	data, err := oci.ReadDocument(m.blob(name))
	if err != nil {
		return fmt.Errorf("read its %s: %w", name[1:], err)
	}
	data, err = textfile.Decode(data) // people edit the names in it
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("its %s is corrupt: %w", name[1:], err)
	}
	return nil
}

func (i *Image) addName(name string) {
	if !slices.Contains(i.Names, name) {
		i.Names = append(i.Names, name)
	}
}
