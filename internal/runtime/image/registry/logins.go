package registry

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/types"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/coracle/coracle/internal/textfile"
)

// Logins is the keychain of the user's Docker or Podman logins. It reads their
// file for each pull, as Coracle reads every file, and asks the helpers that it names.
type Logins struct{}

// Resolve prefers a login for the repository to one for its whole registry.
func (Logins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	file, err := readLogins()
	if err != nil {
		return nil, err
	}
	registry := target.RegistryStr()
	if registry == name.DefaultRegistry {
		registry = authn.DefaultAuthKey
	}
	// The registry may have a helper of its own, which works though the one asked for the repository does not.
	found, _ := file.GetAuthConfig(target.String())
	if loginOf(found) == (authn.AuthConfig{}) {
		if found, err = file.GetAuthConfig(registry); err != nil {
			return nil, fmt.Errorf("the credential helper that %s names failed: %w", file.Filename, err)
		}
	}
	if loginOf(found) == (authn.AuthConfig{}) {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(loginOf(found)), nil
}

func loginOf(found types.AuthConfig) authn.AuthConfig {
	return authn.AuthConfig{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken}
}

// loginFiles are where Docker and then Podman keep logins. The first that exists counts.
func loginFiles() []string {
	home, _ := os.UserHomeDir() // without one, the variables may still say
	under := func(dir string, elem ...string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, filepath.Join(elem...))
	}
	return []string{
		under(cmp.Or(os.Getenv("DOCKER_CONFIG"), under(home, ".docker")), config.ConfigFileName),
		os.Getenv("REGISTRY_AUTH_FILE"),
		under(os.Getenv("XDG_RUNTIME_DIR"), "containers", "auth.json"),
		under(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), under(home, ".config")), "containers", "auth.json"),
	}
}

func readLogins() (*configfile.ConfigFile, error) {
	for _, path := range loginFiles() {
		text, err := textfile.Read(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		file := configfile.New(path)
		if err := decodeLogins(text, file); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return file, nil
	}
	return configfile.New(""), nil
}

func decodeLogins(text []byte, into *configfile.ConfigFile) error {
	documents, err := textfile.Documents(text)
	switch {
	case len(documents) == 0:
		return err
	case len(documents) > 1:
		return fmt.Errorf("line %d: a second object starts here", documents[1].Line)
	}
	if text, err = textfile.JSON(documents[0]); err != nil {
		return err
	}
	return into.LoadFromReader(bytes.NewReader(text))
}
