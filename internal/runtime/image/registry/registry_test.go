package registry

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	fake "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/image"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/runtime/image/oci"
	"github.com/coracle/coracle/internal/testenv"
)

// fixture is a registry on loopback and a puller whose every connection goes there, whatever name it dials.
type fixture struct {
	*Puller
	t    *testing.T
	host string
	// before, if set, sees each request first and says whether it has answered.
	before      func(http.ResponseWriter, *http.Request) bool
	dials, gets atomic.Int32
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	registry := fake.New(fake.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			f.gets.Add(1)
		}
		if f.before == nil || !f.before(w, r) {
			registry.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.host = server.Listener.Addr().String()
	store, err := image.Open(t.TempDir())
	it.Check(t, err)
	f.Puller = &Puller{Store: store, Keychain: authn.NewMultiKeychain(), transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			f.dials.Add(1)
			return new(net.Dialer).DialContext(ctx, "tcp", f.host)
		},
	}}
	return f
}

func (f *fixture) push(repository string, content remote.Taggable) string {
	ref, err := name.ParseReference(f.host + "/" + repository)
	it.Check(f.t, err)
	it.Check(f.t, remote.Push(ref, content))
	return ref.String()
}

func (f *fixture) wantPull(name string, auth *authn.AuthConfig, want string) image.Image {
	f.t.Helper()
	id, err := f.Pull(f.t.Context(), name, auth)
	it.Check(f.t, err)
	stored, err := f.Store.Find(name)
	it.Check(f.t, err)
	if got, _ := os.ReadFile(filepath.Join(stored.Layers[0], "data")); string(got) != want || stored.ID != id {
		f.t.Errorf("%s is %s and holds %q, want %s and %q", name, stored.ID, got, id, want)
	}
	return stored
}

func (f *fixture) wantFailure(name string, auth *authn.AuthConfig, want string) {
	f.t.Helper()
	if _, err := f.Pull(f.t.Context(), name, auth); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("pulling %s gave %v, want %q", name, err, want)
	}
	if _, err := f.Store.Find(name); err == nil {
		f.t.Errorf("%s was stored", name)
	}
}

func twoLayers(t *testing.T, data string) v1.Image {
	return it.Image(t, []it.Entry{it.File("base", "b")}, []it.Entry{it.File("data", data)})
}

func TestPullByTagAndDigest(t *testing.T) {
	f := newFixture(t)
	index := it.Index(t, map[string]v1.Image{"linux/mips": it.Holding(t, "wrong"), oci.Platform: twoLayers(t, "one")})
	tag := f.push("app:1", index)
	first := f.wantPull(tag, nil, "one")
	if digest, _ := index.Digest(); first.Loaded || first.Digests[0] != f.host+"/app@"+digest.String() {
		t.Errorf("got %+v", first)
	}
	f.push("app:1", twoLayers(t, "two"))
	f.gets.Store(0)
	f.wantPull(tag, nil, "two")
	if got := f.gets.Load(); got != 2 {
		t.Errorf("the moved tag took %d downloads, want its config and its one new layer", got)
	}
	f.wantPull(strings.Replace(first.Digests[0], "@", ":ignored@", 1), nil, "one")
	f.wantFailure(f.host+"/app:2", nil, "app:2: not found")
	f.wantFailure(f.push("app:3", it.Index(t, map[string]v1.Image{"linux/mips": it.Holding(t, "x")})), nil, "no match for platform")
	f.wantFailure("UPPER/Case", nil, "not an image name")
}

func TestConcurrentPullsDownloadOnce(t *testing.T) {
	f := newFixture(t)
	tag := f.push("app:1", twoLayers(t, "x"))
	var pulls sync.WaitGroup
	for range 8 {
		pulls.Go(func() {
			if _, err := f.Pull(t.Context(), tag, nil); err != nil {
				t.Error(err)
			}
		})
	}
	pulls.Wait()
	if got := f.gets.Load(); got != 3 {
		t.Errorf("%d downloads, want a config and two layers", got)
	}
}

func TestTamperedContentIsRefused(t *testing.T) {
	good := it.Holding(t, "good")
	manifest, err := good.Manifest()
	it.Check(t, err)
	digest, err := good.Digest()
	it.Check(t, err)
	evil, err := it.Holding(t, "evil").RawManifest()
	it.Check(t, err)
	for part, content := range map[v1.Hash][]byte{digest: evil, manifest.Config.Digest: []byte("{}"), manifest.Layers[0].Digest: it.Tar(t, it.File("data", "good"))} {
		f := newFixture(t)
		f.push("app:1", good)
		f.before = func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.HasSuffix(r.URL.Path, part.String()) {
				return false
			}
			_, err := w.Write(content)
			return err == nil
		}
		f.wantFailure(f.host+"/app@"+digest.String(), nil, part.Hex)
	}
}

func TestCredentials(t *testing.T) {
	f := newFixture(t)
	tag := f.push("app:1", it.Holding(t, "private"))
	f.before = func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); r.URL.Path == "/token" && user == "me" && password == "s3:cret" {
			_, err := io.WriteString(w, `{"token":"granted"}`)
			return err == nil
		}
		if r.Header.Get("Authorization") == "Bearer granted" {
			return false
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="test"`, f.host))
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	f.wantFailure(tag, nil, "pull access denied")
	f.wantFailure(tag, &authn.AuthConfig{Username: "me", Password: "wrong"}, "pull access denied")
	it.Check(t, f.Store.Remove(f.wantPull(tag, &authn.AuthConfig{Username: "me", Password: "s3:cret"}, "private").ID))

	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	config := fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, f.host, base64.StdEncoding.EncodeToString([]byte("me:s3:cret")))
	it.Check(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	f.Keychain = Logins{}
	f.wantPull(tag, nil, "private")
}

func TestOfflineContactsOnlyLoopback(t *testing.T) {
	f := newFixture(t)
	f.Settings.Offline = true
	tag := f.push("app:1", it.Holding(t, "x"))
	f.wantFailure("registry.invalid/app:1", nil, "coracle image load")
	if f.dials.Load() != 0 {
		t.Error("a connection was made")
	}
	f.before = func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/blobs/") {
			http.Redirect(w, r, "https://cdn.invalid/blob", http.StatusTemporaryRedirect)
			return true
		}
		return false
	}
	f.wantFailure(tag, nil, "cdn.invalid was not contacted")
	f.before = nil
	f.wantPull(tag, nil, "x")
}

func TestPlainHTTPMustBeAllowed(t *testing.T) {
	// go-containerregistry by itself would allow it for a private address.
	for _, host := range []string{"registry.invalid:5000", "10.9.8.7:5000"} {
		f := newFixture(t)
		f.push("app:1", it.Holding(t, "x"))
		f.wantFailure(host+"/app:1", nil, "coracle up --insecure-registry "+host)
		f.Settings.Insecure = []string{host}
		f.wantPull(host+"/app:1", nil, "x")
	}
}

func TestProxyCarriesAllButLoopback(t *testing.T) {
	f := newFixture(t)
	tag := f.push("app:1", it.Holding(t, "x"))
	var proxied atomic.Int32
	f.before = func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.IsAbs() {
			proxied.Add(1)
		}
		return false
	}
	f.transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: f.host})
	f.Settings.Insecure = []string{"registry.invalid:80"}
	if f.wantPull(tag, nil, "x"); proxied.Load() != 0 {
		t.Error("a pull from loopback used the proxy")
	}
	if f.wantPull("registry.invalid/app:1", nil, "x"); proxied.Load() == 0 {
		t.Error("a pull from elsewhere did not use the proxy")
	}
}

func TestMirrors(t *testing.T) {
	f := newFixture(t)
	f.push("cache/library/nginx:alpine", it.Holding(t, "mirrored"))
	own := f.push("app:1", it.Holding(t, "own"))
	f.Settings = Settings{Offline: true, Mirrors: map[string][]string{"docker.io": {f.host, "http://" + f.host + "/v2/cache/"}, "*": {f.host + "/none"}}}
	f.before = func(w http.ResponseWriter, r *http.Request) bool {
		if _, _, sent := r.BasicAuth(); sent {
			t.Errorf("a pull secret went to the mirror, for %s", r.URL)
		}
		return false
	}
	f.wantPull("nginx:alpine", &authn.AuthConfig{Username: "me", Password: "secret"}, "mirrored")
	f.wantPull(own, nil, "own")
	f.wantFailure("httpd", nil, "mirror "+f.host+": ")
	f.Settings = Settings{Mirrors: map[string][]string{"quay.invalid": {"http://dotless/cache"}}}
	f.wantPull("quay.invalid/library/nginx:alpine", nil, "mirrored")
}

func TestLoadedImageWinsUntilRemoved(t *testing.T) {
	f := newFixture(t)
	tag := f.push("app:1", it.Holding(t, "pulled"))
	_, err := f.Store.Load(t.Context(), bytes.NewReader(it.Saved(t, map[string]v1.Image{tag: it.Holding(t, "loaded")})), image.LoadOptions{})
	it.Check(t, err)
	if f.wantPull(tag, nil, "loaded"); f.dials.Load() != 0 {
		t.Error("the registry was asked")
	}
	it.Check(t, f.Store.Remove(tag))
	f.wantPull(tag, nil, "pulled")
}

func TestNodePullsThroughTheSocket(t *testing.T) {
	f, run := newFixture(t), t.TempDir()
	spec := &cri.ImageSpec{Image: f.push("app:1", it.Holding(t, "x"))}
	served := make(chan error)
	go func() { served <- f.Serve(t.Context(), run) }()
	t.Cleanup(func() { it.Check(t, <-served) })
	node := NewService(f.Store, run)

	// A pull that its node gives up on ends, and does not hold up the next.
	ctx, giveUp := context.WithCancel(t.Context())
	f.before = func(_ http.ResponseWriter, r *http.Request) bool {
		if stall := ctx.Err() == nil && strings.Contains(r.URL.Path, "/blobs/"); !stall {
			return false
		}
		giveUp()
		<-r.Context().Done()
		return true
	}
	testenv.Eventually(t, "a pull is given up", func() error {
		if _, err := node.PullImage(ctx, spec, nil, nil); ctx.Err() == nil {
			return fmt.Errorf("it ended with %v", err)
		}
		return nil
	})
	id, err := node.PullImage(t.Context(), spec, nil, nil)
	it.Check(t, err)
	status, err := node.ImageStatus(t.Context(), spec, false)
	if got := status.GetImage(); err != nil || got.GetId() != id || got.Pinned || got.Uid.GetValue() != 1000 || got.Size == 0 {
		t.Errorf("status is %v (%v)", got, err)
	}
	it.Check(t, node.RemoveImage(t.Context(), &cri.ImageSpec{Image: id}))
	if images, err := node.ListImages(t.Context(), nil); err != nil || len(images) != 0 {
		t.Errorf("after removal the node has %v (%v)", images, err)
	}
	if _, err := node.PullImage(t.Context(), &cri.ImageSpec{Image: f.host + "/none"}, nil, nil); err == nil || !strings.Contains(err.Error(), "not found") {
		t.Errorf("a missing image gave %v", err)
	}
}
