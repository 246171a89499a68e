package archive

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/coracle/coracle/internal/runtime/image/oci"
)

// dockerEntry is an image in manifest.json.
type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (m *members) dockerImages(manifest string) ([]Image, error) {
	var entries []dockerEntry
	if err := m.decode(manifest, &entries); err != nil {
		return nil, err
	}
	names := 0
	for _, entry := range entries {
		if names += max(len(entry.RepoTags), 1); names > maxNames {
			return nil, errTooMany
		}
	}
	images := make([]Image, len(entries))
	for i, entry := range entries {
		var err error
		if images[i], err = m.dockerImage(path.Dir(manifest), entry); err != nil {
			return nil, fmt.Errorf("image %d of manifest.json: %w", i+1, err)
		}
	}
	return images, nil
}

func (m *members) dockerImage(dir string, entry dockerEntry) (image Image, err error) {
	if entry.Config == "" {
		return image, errors.New("it names no config")
	}
	image.Config = m.blob(path.Join(dir, entry.Config))
	if image.ID, err = configDigest(entry.Config, image.Config); err != nil {
		return image, err
	}
	for _, layer := range entry.Layers {
		image.Layers = append(image.Layers, m.blob(path.Join(dir, layer)))
	}
	for _, tag := range entry.RepoTags {
		name, err := oci.Normalize(tag)
		if err != nil {
			return image, err
		}
		image.addName(name)
	}
	return image, nil
}

// configDigest is the digest in the config's file name, against which it is
// checked later. Some tools give the file another name, and then there is no check.
func configDigest(name string, config oci.Blob) (digest.Digest, error) {
	hex := strings.TrimSuffix(strings.TrimPrefix(path.Base(name), "sha256:"), ".json")
	if named := digest.NewDigestFromEncoded(digest.SHA256, hex); named.Validate() == nil {
		return named, nil
	}
	data, err := oci.ReadDocument(config)
	return digest.FromBytes(data), err
}
