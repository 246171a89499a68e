package pull

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/runtime"
)

// registry has one image, behind a password if that is set.
type registry struct {
	runtime.Images
	local    *cri.Image
	password string
}

func (r *registry) ImageStatus(context.Context, *cri.ImageSpec, bool) (*cri.ImageStatusResponse, error) {
	return &cri.ImageStatusResponse{Image: r.local}, nil
}

func (r *registry) PullImage(_ context.Context, _ *cri.ImageSpec, auth *cri.AuthConfig, _ *cri.PodSandboxConfig) (string, error) {
	if auth.GetPassword() != r.password {
		return "", errors.New("unauthorized")
	}
	r.local = &cri.Image{Id: "id"}
	return r.local.Id, nil
}

type secrets map[string]*v1.Secret

func (s secrets) Secret(_ context.Context, name string) (*v1.Secret, error) {
	if s[name] == nil {
		return nil, errors.New("not found")
	}
	return s[name], nil
}

func dockerConfig(text string) *v1.Secret {
	return &v1.Secret{Type: v1.SecretTypeDockerConfigJson, Data: map[string][]byte{v1.DockerConfigJsonKey: []byte(text)}}
}

// story lists the reasons of the events, and then the waiting reason if there is one.
func story(t *testing.T, images *registry, image string, policy v1.PullPolicy, secretNames ...string) string {
	pod := &v1.Pod{}
	for _, name := range secretNames {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, v1.LocalObjectReference{Name: name})
	}
	var told []string
	_, err := Ensure(t.Context(), Request{
		Images: images, Pod: pod, Container: &v1.Container{Image: image, ImagePullPolicy: policy},
		Event: func(_, reason, message string) {
			if strings.Contains(message, "right") {
				t.Errorf("an event shows the password: %s", message)
			}
			told = append(told, reason)
		},
		Secrets: secrets{
			"wrong":   dockerConfig(`{"auths": {"r.test": {"username": "u", "password": "wrong"}}}`),
			"other":   dockerConfig(`{"auths": {"other.test": {"username": "u", "password": "right"}}}`),
			"notepad": dockerConfig("\uFEFF{\"auths\": {\r\n\"https://r.test/v2/\": {\"auth\": \"dTpyaWdodA==\"}}}\r\n"),
			"broken":  dockerConfig(`{"auths": right}`),
			"old":     {Type: v1.SecretTypeDockercfg, Data: map[string][]byte{v1.DockerConfigKey: []byte(`{"r.test": {"username": "u", "password": "right"}}`)}},
		},
	})
	if waiting := (*lifecycle.Waiting)(nil); errors.As(err, &waiting) {
		told = append(told, "=> "+string(waiting.Reason))
	}
	return strings.Join(told, " ")
}

func TestPolicies(t *testing.T) {
	for _, c := range []struct {
		local  *cri.Image
		image  string
		policy v1.PullPolicy
		want   string
	}{
		{nil, "a", v1.PullIfNotPresent, "Pulling Pulled"},
		{&cri.Image{}, "a", v1.PullIfNotPresent, "Pulled"},
		{&cri.Image{}, "a", v1.PullAlways, "Pulling Pulled"},
		{&cri.Image{Pinned: true}, "a", v1.PullAlways, "Pulled"},
		{&cri.Image{}, "a", v1.PullNever, "Pulled"},
		{nil, "a", v1.PullNever, "ErrImageNeverPull => ErrImageNeverPull"},
		{nil, "Nginx:1", v1.PullAlways, "InspectFailed => InvalidImageName"},
	} {
		spec := &v1.Container{Image: c.image, ImagePullPolicy: c.policy}
		if got := Needless(t.Context(), &registry{local: c.local}, spec); got != (c.want == "Pulled") {
			t.Errorf("for %+v Needless is %v", c, got)
		}
		if got := story(t, &registry{local: c.local}, c.image, c.policy); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestPullSecrets(t *testing.T) {
	for names, want := range map[string]string{
		"":              "Pulling Failed => ErrImagePull",
		"wrong other":   "Pulling Failed => ErrImagePull",
		"wrong notepad": "Pulling Pulled",
		"missing old":   "FailedToRetrieveImagePullSecret Pulling Pulled",
		"broken":        "FailedToRetrieveImagePullSecret Pulling Failed => ErrImagePull",
	} {
		if got := story(t, &registry{password: "right"}, "r.test/app", v1.PullAlways, strings.Fields(names)...); got != want {
			t.Errorf("with %q: %q, want %q", names, got, want)
		}
	}
}

func TestALoginGoesOnlyToItsRegistry(t *testing.T) {
	for pair, want := range map[string]bool{
		"https://index.docker.io/v1/ nginx": true, "docker.io team/app": true, "docker.io r.test/app": false,
		"*.r.test a.r.test/app": true, "*.r.test a.b.r.test/app": false, "*.r.test r.test/app": false, "r.* r.test:5000/app": false,
		"r.test:5000 r.test:5000/app": true, "r.test r.test:5000/app": false, "r.test:5000 r.test/app": false, "r.test r.test.evil.test/app": false,
		"r.test/team r.test/team/app": true, "r.test/team r.test/other/app": false, "[::1]:5000 [::1]:5000/app": true,
	} {
		pattern, image, _ := strings.Cut(pair, " ")
		named, err := reference.ParseNormalizedNamed(image)
		if err != nil {
			t.Fatal(err)
		}
		if matches(pattern, named) != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}
