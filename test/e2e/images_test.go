package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/test/rig"
)

func TestPullFromAPrivateRegistryOnLoopback(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	var downloads atomic.Int32
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			downloads.Add(1)
		}
		open.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	tag, err := name.NewTag(host + "/private:1")
	it.Check(t, err)
	toolbox, err := tarball.ImageFromPath(rig.ToolboxArchive(t), new(name.MustParseReference(rig.Toolbox).(name.Tag)))
	it.Check(t, err)
	layers, err := it.Image(t, []it.Entry{it.File("data", "pulled"), it.File("etc/.wh.group", "")}).Layers()
	it.Check(t, err)
	image, err := mutate.AppendLayers(toolbox, layers...)
	it.Check(t, err)
	it.Check(t, remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: "me", Password: "secret"})))

	ns.Kubectl("run", "denied", "--image", tag.String())
	ns.AwaitOutput("Failed to pull image .* pull access denied", "events", "--for", "pod/denied")
	ns.Kubectl("delete", "pod", "denied")

	ns.Kubectl("create", "secret", "docker-registry", "login", "--docker-server", host, "--docker-username=me", "--docker-password=secret")
	ns.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {imagePullSecrets: [{name: login}], containers: [{name: c, image: %q}]}`, tag)
	pod := ns.AwaitReady("app=web", 4)[0].Name
	if got := downloads.Load(); got != 2 {
		t.Errorf("%d downloads, want the config and the one layer that toolbox lacks", got)
	}
	// A container keeps its files when its image is removed.
	ns.Cluster.Run(t, "coracle", "image", "remove", tag.String())
	if out, err := ns.Exec(pod, "cat", "/data", ";", "ls", "/etc"); err != nil || !strings.HasPrefix(out, "pulled") || strings.Contains(out, "group") {
		t.Errorf("got %q (%v), want /data and no /etc/group", out, err)
	}
}
