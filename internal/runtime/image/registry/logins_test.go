package registry

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/textfile/savedas"
)

// withLogins gives a fixture a home with no logins yet, and an image that only me may pull.
func withLogins(t *testing.T) (f *fixture, home, private string) {
	f, home = newFixture(t), filepath.Join(t.TempDir(), "내 집")
	t.Setenv("HOME", home)
	for _, name := range []string{"DOCKER_CONFIG", "DOCKER_AUTH_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	private, f.Keychain = f.push("app:1", it.Holding(t, "private")), Logins{}
	f.before = func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "me" && password == "s3:cret" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	return f, home, private
}

func save(t *testing.T, path string, data []byte) {
	it.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	it.Check(t, os.WriteFile(path, data, 0o700))
}

func loginTo(key string) string {
	return fmt.Sprintf("{\"auths\": {\n%q: {\"auth\": %q}\n}}\n", key, base64.StdEncoding.EncodeToString([]byte("me:s3:cret")))
}

func TestEveryWayToSaveTheLoginsWorks(t *testing.T) {
	f, home, private := withLogins(t)
	for form, data := range savedas.YAML(t, loginTo(f.host)) {
		save(t, filepath.Join(home, ".docker/config.json"), data)
		if _, err := f.Pull(t.Context(), private, nil); err != nil {
			t.Errorf("%s: %v", form, err)
		}
	}
}

func TestLoginsAreFoundWhereDockerAndPodmanKeepThem(t *testing.T) {
	for _, c := range []struct{ variable, value, file string }{
		{"DOCKER_CONFIG", "d", "d/config.json"},
		{"REGISTRY_AUTH_FILE", "mine.json", "mine.json"},
		{"XDG_RUNTIME_DIR", "run", "run/containers/auth.json"},
		{"XDG_CONFIG_HOME", "x", "x/containers/auth.json"},
		{"HOME", "", ".config/containers/auth.json"},
	} {
		f, home, private := withLogins(t)
		f.wantFailure(private, nil, "pull access denied")
		t.Setenv(c.variable, filepath.Join(home, c.value))
		save(t, filepath.Join(home, c.file), []byte(loginTo(f.host)))
		f.wantPull(private, nil, "private")
	}
}

func TestDockerHubsLoginIsFoundUnderItsOldAddress(t *testing.T) {
	_, home, _ := withLogins(t)
	save(t, filepath.Join(home, ".docker/config.json"), []byte(loginTo("https://index.docker.io/v1/")))
	ref, err := referenceTo("docker.io/library/nginx:latest", false)
	it.Check(t, err)
	login, err := Logins{}.Resolve(ref.Context())
	it.Check(t, err)
	if got, err := login.Authorization(); err != nil || got.Username != "me" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCredentialHelpers(t *testing.T) {
	shell := testenv.NeedProgram(t, "sh")
	for _, config := range []string{`{"credsStore": "test", "auths": {%q: {}}}`, `{"credsStore": "other", "credHelpers": {%q: "test"}}`} {
		f, home, private := withLogins(t)
		save(t, filepath.Join(home, "bin/docker-credential-test"), fmt.Appendf(nil, `#!%s
read -r server
[ "$1 $server" = "get %s" ] || { echo "credentials not found in native keychain"; exit 1; }
echo '{"Username": "me", "Secret": "s3:cret"}'
`, shell, f.host))
		t.Setenv("PATH", filepath.Join(home, "bin"))
		save(t, filepath.Join(home, ".docker/config.json"), fmt.Appendf(nil, config, f.host))
		f.wantPull(private, nil, "private")
	}
}

func TestLoginsThatCannotBeReadStopOnlyThePullsThatNeedThem(t *testing.T) {
	for config, want := range map[string]string{
		`{"credsStore": "desktop.exe"}`: "docker-credential-desktop.exe", // what Docker Desktop leaves in WSL
		"{\n\"auths\": {]":              "config.json: line",
	} {
		f, home, private := withLogins(t)
		save(t, filepath.Join(home, ".docker/config.json"), []byte(config))
		f.wantFailure(private, nil, want)
		f.before = nil
		f.wantPull(private, nil, "private")
	}
}
