// Package part wires together each of a local cluster's processes.
package part

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/pki"
)

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// clientConfigThrough reaches the API server as id, by way of dial.
func (s stored) clientConfigThrough(id pki.Identity, dial dialer) (*rest.Config, error) {
	return s.clientConfigOver(id, &http.Transport{DialContext: dial, ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second}})
}

// fleetConfig is for the simulated nodes. Their writes go by HTTP/1.1, on a connection each. HTTP/2 passes
// every frame of a connection through one goroutine, which on a busy server waits its turn each time.
func (s stored) fleetConfig(dial dialer) (*rest.Config, error) {
	config, err := s.clientConfigThrough(fleetIdentity(), dial)
	if err != nil {
		return nil, err
	}
	writes, err := s.clientConfigOver(fleetIdentity(), &http.Transport{DialContext: dial, MaxIdleConnsPerHost: fleet.MostWrites})
	if err != nil {
		return nil, err
	}
	config.Transport = byMethod{reads: config.Transport, writes: writes.Transport}
	return config, nil
}

type byMethod struct{ reads, writes http.RoundTripper }

func (t byMethod) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.reads.RoundTrip(request)
	}
	return t.writes.RoundTrip(request)
}

// clientConfigOver completes a transport. It has no proxy: the user's proxy variables are for image pulls.
func (s stored) clientConfigOver(id pki.Identity, transport *http.Transport) (*rest.Config, error) {
	certificate, err := s.secrets.Cluster.Renewing(id)
	if err != nil {
		return nil, err
	}
	transport.DisableCompression = true // within one machine it only costs time
	transport.TLSClientConfig = &tls.Config{RootCAs: s.secrets.Cluster.Pool()}
	transport.TLSHandshakeTimeout, transport.IdleConnTimeout = 10*time.Second, 80*time.Second // before the server hangs up
	return &rest.Config{
		Host:          "https://" + s.cluster.InsideAPI().String(),
		Transport:     certificate.Transport(transport),
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		QPS:           -1,
	}, nil
}
