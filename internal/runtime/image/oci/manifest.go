package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Platform is what this machine runs.
const Platform = "linux/" + runtime.GOARCH

// maxIndexDepth bounds indexes that list indexes.
const maxIndexDepth = 4

// Fetch opens the blob or manifest that a descriptor points to.
type Fetch func(ocispec.Descriptor) Blob

// document is a manifest or an index, in OCI's format or Docker's.
type document struct {
	SchemaVersion int                  `json:"schemaVersion"`
	Manifests     []ocispec.Descriptor `json:"manifests"`
	Config        ocispec.Descriptor   `json:"config"`
	Layers        []ocispec.Descriptor `json:"layers"`
}

// Resolve follows a manifest or an index to this machine's image. Everything
// that is read, now or through the result, is checked against its digest.
func Resolve(root ocispec.Descriptor, manifests, blobs Fetch) (Source, error) {
	for range maxIndexDepth {
		var doc document
		data, err := ReadDocument(Verified(manifests(root), root.Digest))
		if err == nil {
			err = json.Unmarshal(data, &doc)
		}
		switch {
		case err != nil:
			return Source{}, fmt.Errorf("read manifest %s: %w", root.Digest, err)
		case doc.SchemaVersion == 1:
			return Source{}, errors.New("it has a schema 1 manifest, which container runtimes no longer read; push it again with a current tool")
		case doc.Manifests == nil:
			return doc.source(blobs)
		}
		if root, err = ForPlatform(doc.Manifests); err != nil {
			return Source{}, err
		}
	}
	return Source{}, fmt.Errorf("its indexes nest more than %d deep", maxIndexDepth)
}

func (d document) source(blobs Fetch) (Source, error) {
	if err := d.Config.Digest.Validate(); err != nil {
		return Source{}, fmt.Errorf("its manifest names no config: %w", err)
	}
	source := Source{ID: d.Config.Digest, Config: blobs(d.Config)}
	for _, layer := range d.Layers {
		source.Layers = append(source.Layers, Verified(blobs(layer), layer.Digest))
	}
	return source, nil
}

// ForPlatform picks this machine's entry of an index: the one with the lowest
// variant, which every processor of the architecture runs, or else one that
// names no platform.
func ForPlatform(entries []ocispec.Descriptor) (ocispec.Descriptor, error) {
	var matches, unlabelled []ocispec.Descriptor
	var others []string
	for _, entry := range entries {
		switch p := entry.Platform; {
		case p == nil:
			unlabelled = append(unlabelled, entry)
		case p.OS+"/"+p.Architecture == Platform:
			matches = append(matches, entry)
		case p.OS != "unknown": // BuildKit files attestations under unknown/unknown
			others = append(others, p.OS+"/"+p.Architecture)
		}
	}
	slices.SortStableFunc(matches, func(a, b ocispec.Descriptor) int { return strings.Compare(a.Platform.Variant, b.Platform.Variant) })
	if matches = append(matches, unlabelled...); len(matches) == 0 {
		return ocispec.Descriptor{}, fmt.Errorf("no match for platform in manifest: this machine is %s, and the image is for %v", Platform, others)
	}
	return matches[0], nil
}
