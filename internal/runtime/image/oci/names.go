package oci

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// Normalize spells out an image's name: nginx is docker.io/library/nginx:latest.
// Of a tag and a digest, only the digest counts.
func Normalize(name string) (string, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", fmt.Errorf("%q is not an image name: %w", name, err)
	}
	return named.String(), nil
}

// Familiar undoes Normalize, as far as people do when they type a name.
func Familiar(name string) string {
	named, err := reference.ParseNamed(name)
	if err != nil {
		return name
	}
	return reference.FamiliarString(named)
}

// IsDigested reports whether a normalized name has a digest in place of a tag.
func IsDigested(name string) bool { return strings.Contains(name, "@") }

// Repository is a normalized name without its tag or digest.
func Repository(name string) string {
	if repository, _, ok := strings.Cut(name, "@"); ok {
		return repository
	}
	return name[:strings.LastIndex(name, ":")]
}

// WithDigest names one manifest in the repository of a normalized name.
func WithDigest(name string, manifest digest.Digest) string {
	return Repository(name) + "@" + manifest.String()
}
