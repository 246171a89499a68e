package registry

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/image"
)

// Service is a node's view of the store, as CRI's image service.
type Service struct {
	store  *image.Store
	runDir string
}

// NewService reads the store itself, and pulls through the Puller that serves in runDir.
func NewService(store *image.Store, runDir string) *Service {
	return &Service{store: store, runDir: runDir}
}

// ImageStatus has a nil Image for one that is not present.
func (s *Service) ImageStatus(_ context.Context, spec *cri.ImageSpec, _ bool) (*cri.ImageStatusResponse, error) {
	found, err := s.store.Find(spec.GetImage())
	if errors.Is(err, image.ErrNotFound) {
		return &cri.ImageStatusResponse{}, nil
	} else if err != nil {
		return nil, err
	}
	return &cri.ImageStatusResponse{Image: toCRI(found)}, nil
}

// PullImage returns the image's ID. Without auth, the user's Docker credentials are used.
func (s *Service) PullImage(ctx context.Context, spec *cri.ImageSpec, auth *cri.AuthConfig, _ *cri.PodSandboxConfig) (string, error) {
	asked := request{Image: spec.GetImage()}
	if auth != nil {
		asked.Auth = &authn.AuthConfig{
			Username: auth.Username, Password: auth.Password, Auth: auth.Auth,
			IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
		}
	}
	return ask(ctx, s.runDir, asked)
}

// ListImages marks the images that were loaded by hand as Pinned.
func (s *Service) ListImages(ctx context.Context, filter *cri.ImageFilter) ([]*cri.Image, error) {
	if spec := filter.GetImage(); spec.GetImage() != "" {
		status, err := s.ImageStatus(ctx, spec, false)
		if status.GetImage() == nil {
			return nil, err
		}
		return []*cri.Image{status.Image}, nil
	}
	stored, err := s.store.List()
	images := make([]*cri.Image, len(stored))
	for i := range stored {
		images[i] = toCRI(stored[i])
	}
	return images, err
}

// RemoveImage removes a pulled image. One that was loaded by hand stays.
func (s *Service) RemoveImage(_ context.Context, spec *cri.ImageSpec) error {
	return s.store.RemovePulled(spec.GetImage())
}

func toCRI(stored image.Image) *cri.Image {
	result := &cri.Image{
		Id:          stored.ID,
		RepoTags:    stored.Names,
		RepoDigests: stored.Digests,
		Size:        uint64(stored.Size),
		Pinned:      stored.Loaded,
		Spec: &cri.ImageSpec{
			Image: stored.ID,
			Annotations: map[string]string{
				image.LastUsedAnnotation: stored.LastUsed.Format(time.RFC3339Nano),
				image.HeldAnnotation:     strconv.FormatBool(stored.Held),
			},
		},
	}
	user, _, _ := strings.Cut(stored.Config.User, ":")
	if uid, err := strconv.ParseInt(user, 10, 64); err == nil {
		result.Uid = &cri.Int64Value{Value: uid}
	} else {
		result.Username = user
	}
	return result
}
