package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// stallTimeout ends a download that has stopped, which would hold up every other pull of its image.
const stallTimeout = time.Minute

var errPlainHTTP = errors.New("plain HTTP is allowed only on loopback")

// gate applies Settings to each request, so that they also bind redirects and token servers.
type gate struct {
	settings          Settings
	verified, trusted *http.Transport
}

func newGate(settings Settings, base *http.Transport) *gate {
	if base == nil {
		base = remote.DefaultTransport.(*http.Transport) // it reads the proxy variables
	}
	verified := base.Clone()
	dial, proxy := verified.DialContext, verified.Proxy
	verified.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatient{conn}, nil
	}
	verified.Proxy = func(request *http.Request) (*url.URL, error) {
		if proxy == nil || isLoopback(request.URL.Host) {
			return nil, nil
		}
		return proxy(request)
	}
	trusted := verified.Clone()
	trusted.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	return &gate{settings: settings, verified: verified, trusted: trusted}
}

func (g *gate) allow(host string) error {
	if g.settings.Offline && !isLoopback(host) {
		return fmt.Errorf("the cluster is offline, so %s was not contacted; load the image with: coracle image load FILE", host)
	}
	return nil
}

func (g *gate) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Host
	switch err := g.allow(host); {
	case err != nil:
		return nil, err
	case g.settings.isInsecure(host):
		return g.trusted.RoundTrip(request)
	case request.URL.Scheme != "https":
		return nil, errPlainHTTP
	}
	return g.verified.RoundTrip(request)
}

func (g *gate) close() {
	g.verified.CloseIdleConnections()
	g.trusted.CloseIdleConnections()
}

func (s Settings) isInsecure(host string) bool {
	return isLoopback(host) || slices.ContainsFunc(s.Insecure, func(listed string) bool {
		// A URL leaves out its scheme's usual port.
		return strings.EqualFold(listed, host) || strings.EqualFold(listed, host+":80") || strings.EqualFold(listed, host+":443")
	})
}

// isLoopback looks no name up, since that would be traffic itself.
func isLoopback(host string) bool {
	hostname := strings.ToLower((&url.URL{Host: host}).Hostname())
	address, err := netip.ParseAddr(hostname)
	return hostname == "localhost" || err == nil && address.IsLoopback()
}

// needsInsecure reports whether naming the registry as insecure would get past err.
func needsInsecure(err error) bool {
	var untrusted *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	return errors.Is(err, errPlainHTTP) || errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, &untrusted) || errors.As(err, &notTLS)
}

// impatient is a connection whose reads time out.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
