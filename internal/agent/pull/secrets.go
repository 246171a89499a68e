package pull

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/textfile"
)

// Secrets reads the Secrets of the pod's namespace.
type Secrets interface {
	Secret(ctx context.Context, name string) (*v1.Secret, error)
}

// login is one registry's entry in a Docker config file.
type login struct {
	Username, Password string
	// Auth is USERNAME:PASSWORD in base64, and overrides them.
	Auth                         string
	IdentityToken, RegistryToken string
}

// credentials lists the pod's logins for an image. In each Secret the most specific comes first.
func (r Request) credentials(ctx context.Context, image reference.Named) (matching []*cri.AuthConfig) {
	var unusable []string
	for _, ref := range r.Pod.Spec.ImagePullSecrets {
		if ref.Name == "" {
			continue
		}
		secret, err := r.Secrets.Secret(ctx, ref.Name)
		if err != nil {
			unusable = append(unusable, ref.Name)
			continue
		}
		auths, err := loginsFor(secret, image)
		if err != nil {
			unusable = append(unusable, fmt.Sprintf("%s: %v", ref.Name, err))
		}
		matching = append(matching, auths...)
	}
	if len(unusable) > 0 {
		r.Event(v1.EventTypeWarning, "FailedToRetrieveImagePullSecret", fmt.Sprintf(
			"Unable to retrieve some image pull secrets (%s); attempting to pull the image may not succeed.", strings.Join(unusable, ", ")))
	}
	return matching
}

func loginsFor(secret *v1.Secret, image reference.Named) (auths []*cri.AuthConfig, err error) {
	logins, err := parse(secret)
	if err != nil {
		return nil, err
	}
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	for _, pattern := range slices.SortedFunc(maps.Keys(logins), longestFirst) {
		if !matches(pattern, image) {
			continue
		}
		entry := logins[pattern]
		if entry.Auth != "" {
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(entry.Auth), "="))
			var separated bool
			if entry.Username, entry.Password, separated = strings.Cut(string(decoded), ":"); err != nil || !separated {
				return auths, fmt.Errorf("the auth field for %s is not USERNAME:PASSWORD in base64", pattern)
			}
		}
		auths = append(auths, &cri.AuthConfig{
			Username: entry.Username, Password: entry.Password, IdentityToken: entry.IdentityToken, RegistryToken: entry.RegistryToken,
		})
	}
	return auths, nil
}

func parse(secret *v1.Secret) (map[string]login, error) {
	var config struct{ Auths map[string]login }
	key, into := v1.DockerConfigJsonKey, any(&config)
	if secret.Type == v1.SecretTypeDockercfg {
		key, into = v1.DockerConfigKey, &config.Auths
	} else if secret.Type != v1.SecretTypeDockerConfigJson {
		return nil, fmt.Errorf("its type is %s, not %s", secret.Type, v1.SecretTypeDockerConfigJson)
	}
	text, err := textfile.Decode(secret.Data[key])
	if err != nil || json.Unmarshal(text, into) != nil {
		// The parser's error could quote a password.
		return nil, fmt.Errorf("%s is not a Docker config file", key)
	}
	return config.Auths, nil
}

// matches compares a config file's key, such as https://index.docker.io/v1/ or
// *.example.com:5000/team, with an image. A * stands within one label of the host.
func matches(pattern string, image reference.Named) bool {
	if _, rest, hasScheme := strings.Cut(pattern, "://"); hasScheme {
		pattern = rest
	}
	host, prefix, _ := strings.Cut(pattern, "/")
	if version, rest, _ := strings.Cut(prefix, "/"); version == "v1" || version == "v2" {
		prefix = rest
	}
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	asPath := strings.NewReplacer(".", "/", ":", "/:").Replace
	globbed, _ := path.Match(asPath(host), asPath(reference.Domain(image))) // A malformed pattern matches nothing.
	return (globbed || host == reference.Domain(image)) && strings.HasPrefix(reference.Path(image), prefix)
}
