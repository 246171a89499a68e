package archive

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/coracle/coracle/internal/runtime/image/oci"
)

// containerdName holds the whole name where OCI's annotation holds only the tag.
const containerdName = "io.containerd.image.name"

func nameOf(entry ocispec.Descriptor) string {
	return cmp.Or(entry.Annotations[containerdName], entry.Annotations[ocispec.AnnotationRefName])
}

func isBareTag(name string) bool { return !strings.ContainsAny(name, "/:@") }

func (m *members) index(file string) ([]ocispec.Descriptor, error) {
	var index ocispec.Index
	if err := m.decode(file, &index); err != nil {
		return nil, err
	}
	if len(index.Manifests) > maxNames {
		return nil, errTooMany
	}
	return index.Manifests, nil
}

func (m *members) ociImages(indexFile string) ([]Image, error) {
	listed, err := m.index(indexFile)
	if err != nil {
		return nil, err
	}
	var images []Image
	for _, entries := range byName(listed) {
		image, err := m.ociImage(path.Dir(indexFile), entries)
		if err != nil {
			return nil, fmt.Errorf("image %q: %w", cmp.Or(nameOf(entries[0]), entries[0].Digest.String()), err)
		}
		images = append(images, image)
	}
	return images, nil
}

// byName groups the entries that are one image for several platforms.
func byName(entries []ocispec.Descriptor) (groups [][]ocispec.Descriptor) {
	groupOf := map[string]int{}
	for _, entry := range entries {
		i, seen := groupOf[nameOf(entry)]
		if !seen || entry.Platform == nil {
			i = len(groups)
			groupOf[nameOf(entry)] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], entry)
	}
	return groups
}

func (m *members) ociImage(dir string, entries []ocispec.Descriptor) (image Image, err error) {
	entry := entries[0]
	if len(entries) > 1 {
		if entry, err = oci.ForPlatform(entries); err != nil {
			return image, err
		}
	}
	fetch := func(d ocispec.Descriptor) oci.Blob {
		return m.blob(path.Join(dir, ocispec.ImageBlobsDir, strings.Replace(d.Digest.String(), ":", "/", 1)))
	}
	if image.Source, err = oci.Resolve(entry, fetch, fetch); err != nil {
		return image, err
	}
	if isBareTag(nameOf(entry)) {
		image.Tag = nameOf(entry)
		return image, nil
	}
	name, err := oci.Normalize(nameOf(entry))
	if err != nil {
		return image, err
	}
	image.addName(name)
	image.addName(oci.WithDigest(name, entry.Digest))
	return image, nil
}

// addDigests lets pods name by digest the images of an archive that is in both
// formats, as Docker's are from version 25.
func (m *members) addDigests(images []Image, indexFile string) error {
	listed, err := m.index(indexFile)
	if err != nil {
		return err
	}
	for _, entry := range listed {
		name, err := oci.Normalize(nameOf(entry))
		if err != nil || entry.Digest.Validate() != nil {
			continue // it cannot be one of the images in manifest.json
		}
		for i := range images {
			if slices.Contains(images[i].Names, name) {
				images[i].addName(oci.WithDigest(name, entry.Digest))
			}
		}
	}
	return nil
}
