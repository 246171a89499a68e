// Package registry pulls images into the store.
//
// A node has no way to the user's loopback, proxies or credential helpers, so
// its Service asks the Puller, which runs in the user's network, over a socket.
package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/runtime/image/oci"
)

// Settings say which registries may be reached, and how.
type Settings struct {
	// Offline allows only registries on loopback.
	Offline bool
	// Insecure lists the HOST:PORT pairs beyond loopback that may use plain HTTP
	// or a certificate that cannot be verified.
	Insecure []string
	// Mirrors lists, for a registry or for "*", the mirrors to try before it.
	// Each is HOST[:PORT][/PREFIX], with or without a scheme.
	Mirrors map[string][]string
}

// Puller pulls images into a store.
type Puller struct {
	Store    *image.Store
	Settings Settings
	// Keychain has the credentials for pulls that bring none.
	Keychain authn.Keychain

	// transport, if set, replaces the default connections.
	transport *http.Transport
}

// Pull returns the ID of the image that a name stands for now. auth may be nil.
func (p *Puller) Pull(ctx context.Context, imageName string, auth *authn.AuthConfig) (string, error) {
	if stored, err := p.Store.Find(imageName); err == nil && stored.Loaded {
		return stored.ID, nil
	}
	full, err := oci.Normalize(imageName)
	if err != nil {
		return "", err
	}
	var failures []string
	for _, from := range p.Settings.endpoints(full) {
		id, err := p.pullFrom(ctx, from, full, auth)
		if err == nil {
			return id.String(), nil
		}
		if from.mirror != "" {
			err = fmt.Errorf("mirror %s: %w", from.mirror, err)
		}
		failures = slices.Insert(failures, 0, err.Error())
	}
	return "", fmt.Errorf("failed to pull and unpack image %q: %s", full, strings.Join(failures, "; "))
}

// endpoint is a place that may have an image.
type endpoint struct {
	reference string
	// mirror is empty for the image's own registry.
	mirror string
	// plainHTTP is set for a mirror that was given as an http:// URL.
	plainHTTP bool
}

func (s Settings) endpoints(full string) (endpoints []endpoint) {
	registry, rest, _ := strings.Cut(full, "/")
	for _, mirror := range slices.Concat(s.Mirrors[registry], s.Mirrors["*"]) {
		address, plainHTTP := strings.CutPrefix(strings.TrimPrefix(mirror, "https://"), "http://")
		host, prefix, _ := strings.Cut(strings.TrimSuffix(address, "/")+"/", "/")
		endpoints = append(endpoints, endpoint{reference: host + "/" + strings.TrimPrefix(prefix, "v2/") + rest, mirror: mirror, plainHTTP: plainHTTP})
	}
	return append(endpoints, endpoint{reference: full})
}

func (p *Puller) pullFrom(ctx context.Context, from endpoint, full string, auth *authn.AuthConfig) (digest.Digest, error) {
	host, _, _ := strings.Cut(from.reference, "/")
	policy := p.Settings
	if from.plainHTTP {
		policy.Insecure = append([]string{host}, policy.Insecure...)
	}
	ref, err := referenceTo(from.reference, policy.isInsecure(host))
	if err != nil {
		return "", err
	}
	connections := newGate(policy, p.transport)
	defer connections.close()
	if err := connections.allow(host); err != nil {
		return "", err
	}
	if from.mirror != "" {
		auth = nil // a pull secret is for the registry that it names
	}
	login, unreadable := p.login(ref, auth)
	client, err := remote.NewPuller(remote.WithAuth(login), remote.WithTransport(connections), remote.WithUserAgent("coracle"))
	if err != nil {
		return "", err
	}
	source, err := resolve(ctx, client, ref, full)
	if err != nil {
		if err = explain(err, full, host); unreadable != nil {
			err = fmt.Errorf("%w; no login was sent: %w", err, unreadable)
		}
		return "", fmt.Errorf("failed to resolve reference %q: %w", full, err)
	}
	return source.ID, p.Store.AddPulled(ctx, source)
}

// login is anonymous if there is an error, since most images need none.
func (p *Puller) login(ref name.Reference, auth *authn.AuthConfig) (authn.Authenticator, error) {
	if auth != nil {
		return authn.FromConfig(*auth), nil
	}
	login, err := p.Keychain.Resolve(ref.Context())
	if err != nil {
		return authn.Anonymous, err
	}
	return login, nil
}

// referenceTo takes the first part of a spelled-out name for its registry.
// name.ParseReference would take a mirror with no dot in its name for a user of Docker Hub.
func referenceTo(full string, insecure bool) (name.Reference, error) {
	var options []name.Option
	if insecure {
		options = append(options, name.Insecure)
	}
	repository := oci.Repository(full)
	host, path, _ := strings.Cut(repository, "/")
	registry, err := name.NewRegistry(host, options...)
	identifier := full[len(repository)+1:]
	if oci.IsDigested(full) {
		return registry.Repo(path).Digest(identifier), err
	}
	return registry.Repo(path).Tag(identifier), err
}

// resolve reads manifests. The config and layers are fetched only if the store opens them.
func resolve(ctx context.Context, client *remote.Puller, ref name.Reference, full string) (oci.Source, error) {
	top, err := client.Get(ctx, ref)
	if err != nil {
		return oci.Source{}, err
	}
	root := ocispec.Descriptor{Digest: digest.Digest(top.Digest.String())}
	manifests := func(d ocispec.Descriptor) oci.Blob {
		return func() (io.ReadCloser, error) {
			found := top
			if d.Digest != root.Digest {
				if found, err = client.Get(ctx, ref.Context().Digest(d.Digest.String())); err != nil {
					return nil, err
				}
			}
			return io.NopCloser(bytes.NewReader(found.Manifest)), nil
		}
	}
	blobs := func(d ocispec.Descriptor) oci.Blob {
		return func() (io.ReadCloser, error) {
			blob, err := client.Layer(ctx, ref.Context().Digest(d.Digest.String()))
			if err != nil {
				return nil, err
			}
			return blob.Compressed()
		}
	}
	source, err := oci.Resolve(root, manifests, blobs)
	source.Names = slices.Compact([]string{full, oci.WithDigest(full, root.Digest)})
	return source, err
}

// explain words the common failures as containerd does, and adds the remedy.
func explain(err error, full, host string) error {
	var refused *transport.Error
	switch {
	case errors.As(err, &refused) && refused.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s: not found", full)
	case errors.As(err, &refused) && (refused.StatusCode == http.StatusUnauthorized || refused.StatusCode == http.StatusForbidden):
		return fmt.Errorf("pull access denied, repository does not exist or may require authorization: %w", err)
	case needsInsecure(err):
		return fmt.Errorf("%w; if you trust this registry and the way to it, allow it with: coracle up --insecure-registry %s", err, host)
	}
	return err
}
