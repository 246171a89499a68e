// Package oci holds what archives and registries have in common: how images
// are named, described and compressed.
package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	// MaxDocument is the size limit of a manifest, an index or a config.
	MaxDocument = 8 << 20
	// maxEntries bounds the values in one. Each can take a hundred bytes once it is decoded.
	maxEntries = 100_000
	// MaxLayers is a little above what Docker builds.
	MaxLayers = 128
)

// Source is an image that has been found, but neither checked nor stored.
type Source struct {
	// ID is the digest that the config must have.
	ID digest.Digest
	// Names are in the form that Normalize gives.
	Names  []string
	Config Blob
	// Layers start with the lowest. Each may be compressed.
	Layers []Blob
}

// Blob opens some bytes.
type Blob func() (io.ReadCloser, error)

// ReadDocument reads a manifest, an index or a config.
func ReadDocument(open Blob) ([]byte, error) {
	r, err := open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, MaxDocument+1))
	if err == nil && len(data) > MaxDocument {
		return nil, fmt.Errorf("it is over the limit of %d MiB", MaxDocument>>20)
	}
	if bytes.Count(data, []byte(",")) > maxEntries {
		return nil, fmt.Errorf("it has over the limit of %d entries", maxEntries)
	}
	return data, err
}

// ReadConfig returns the image's config, once it is known to be intact and to
// describe a Linux image with these layers.
func (s Source) ReadConfig() (*ocispec.Image, error) {
	data, err := ReadDocument(Verified(s.Config, s.ID))
	if err != nil {
		return nil, fmt.Errorf("read its config: %w", err)
	}
	var config ocispec.Image
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, fmt.Errorf("read its config: %w", err)
	}
	switch diffIDs := config.RootFS.DiffIDs; {
	case config.RootFS.Type != "layers":
		return nil, errors.New("it is not a container image: its config describes no root file system")
	case config.OS != "" && config.OS != "linux":
		return nil, fmt.Errorf("it is an image for %s, and only Linux images can run", config.OS)
	case len(diffIDs) != len(s.Layers):
		return nil, fmt.Errorf("its config lists %d layers and its manifest %d", len(diffIDs), len(s.Layers))
	case len(diffIDs) > MaxLayers:
		return nil, fmt.Errorf("it has %d layers, over the limit of %d", len(diffIDs), MaxLayers)
	}
	return &config, nil
}
