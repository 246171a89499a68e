package registry

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
)

func TestARegistryOverHTTPSMustHaveATrustedCertificate(t *testing.T) {
	f := newFixture(t)
	f.push("app:1", it.Holding(t, "x"))
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: f.host}))
	front.EnableHTTP2, front.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	f.transport.ForceAttemptHTTP2 = true
	f.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", front.Listener.Addr().String())
	}
	// The test server's certificate has this name. Every connection still goes to loopback.
	const certified, other = "example.com", "registry.invalid"

	f.wantFailure(certified+"/app:1", nil, "coracle up --insecure-registry "+certified)
	f.transport.TLSClientConfig = front.Client().Transport.(*http.Transport).TLSClientConfig
	f.wantFailure(other+"/app:1", nil, "certificate is valid for")

	f.before = func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/blobs/") {
			http.Redirect(w, r, "http://"+other+r.URL.Path, http.StatusTemporaryRedirect)
		}
		return strings.Contains(r.URL.Path, "/blobs/")
	}
	f.wantFailure(certified+"/app:1", nil, errPlainHTTP.Error())
	f.before = nil
	f.wantPull(certified+"/app:1", nil, "x")

	f.Settings.Insecure = []string{other}
	f.wantPull(other+"/app:1", nil, "x")
}
