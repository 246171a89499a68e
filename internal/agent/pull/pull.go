// Package pull makes a container's image present on the node, as its pull policy
// asks and with the pod's pull secrets, and tells the story in events.
package pull

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/runtime"
)

// Request asks for one container's image.
type Request struct {
	Images    runtime.Images
	Secrets   Secrets
	Pod       *v1.Pod
	Container *v1.Container
	Sandbox   *cri.PodSandboxConfig
	// Event records an event about the container.
	Event func(kind, reason, message string)
}

// Ensure returns the image, or a *lifecycle.Waiting that says why there is none.
func Ensure(ctx context.Context, r Request) (*cri.Image, error) {
	name := r.Container.Image
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return nil, r.fail("InspectFailed", lifecycle.InvalidImageName,
			fmt.Sprintf("Failed to apply default image tag %q: couldn't parse image name %q: %v", name, name, err))
	}
	spec := &cri.ImageSpec{Image: FullName(name), UserSpecifiedImage: name}
	credentials := r.credentials(ctx, named)
	image, err := r.inspect(ctx, spec)
	switch {
	case err != nil:
		return nil, err
	case usable(image, r.Container):
		r.Event(v1.EventTypeNormal, "Pulled", fmt.Sprintf("Container image %q already present on machine", name))
		return image, nil
	case r.Container.ImagePullPolicy == v1.PullNever:
		return nil, r.fail(string(lifecycle.ErrImageNeverPull), lifecycle.ErrImageNeverPull,
			fmt.Sprintf("Container image %q is not present with pull policy of Never", name))
	}
	return r.pull(ctx, spec, credentials)
}

// usable takes an image that was loaded by hand whatever the policy says.
func usable(image *cri.Image, c *v1.Container) bool {
	return image != nil && (image.Pinned || c.ImagePullPolicy != v1.PullAlways)
}

// Needless says whether Ensure would find the container's image without a pull.
func Needless(ctx context.Context, images runtime.Images, c *v1.Container) bool {
	status, err := images.ImageStatus(ctx, &cri.ImageSpec{Image: FullName(c.Image), UserSpecifiedImage: c.Image}, false)
	return err == nil && usable(status.GetImage(), c)
}

// FullName adds the default registry and tag to a valid image name.
func FullName(image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return image
	}
	return reference.TagNameOnly(named).String()
}

func (r Request) fail(event string, reason lifecycle.Reason, message string) error {
	r.Event(v1.EventTypeWarning, event, message)
	return &lifecycle.Waiting{Reason: reason, Message: message}
}

func (r Request) inspect(ctx context.Context, spec *cri.ImageSpec) (*cri.Image, error) {
	status, err := r.Images.ImageStatus(ctx, spec, false)
	if err != nil {
		return nil, r.fail("InspectFailed", lifecycle.ImageInspectError, fmt.Sprintf("Failed to inspect image %q: %v", r.Container.Image, err))
	}
	return status.GetImage(), nil
}

func (r Request) pull(ctx context.Context, spec *cri.ImageSpec, credentials []*cri.AuthConfig) (*cri.Image, error) {
	name, began := r.Container.Image, time.Now()
	r.Event(v1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", name))
	id, err := r.tryEach(ctx, spec, credentials)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var image *cri.Image
	if err == nil {
		if image, err = r.inspect(ctx, &cri.ImageSpec{Image: id}); err != nil {
			return nil, err
		}
		if image == nil {
			err = errors.New("it was removed as soon as it was pulled")
		}
	}
	if err != nil {
		r.Event(v1.EventTypeWarning, "Failed", fmt.Sprintf("Failed to pull image %q: %v", name, err))
		return nil, &lifecycle.Waiting{Reason: lifecycle.ErrImagePull, Message: err.Error()}
	}
	took := time.Since(began).Truncate(time.Millisecond)
	r.Event(v1.EventTypeNormal, "Pulled", fmt.Sprintf("Successfully pulled image %q in %v (%v including waiting). Image size: %d bytes.", name, took, took, image.Size))
	return image, nil
}

// tryEach pulls with each credential until one works. Without any, the image
// service uses the node's own.
func (r Request) tryEach(ctx context.Context, spec *cri.ImageSpec, credentials []*cri.AuthConfig) (id string, err error) {
	if len(credentials) == 0 {
		return r.Images.PullImage(ctx, spec, nil, r.Sandbox)
	}
	for _, auth := range credentials {
		if id, err = r.Images.PullImage(ctx, spec, auth, r.Sandbox); err == nil {
			break
		}
	}
	return id, err
}
