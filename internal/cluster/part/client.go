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

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
)

// clientConfigThrough reaches the API server as id, by way of dial.
func clientConfigThrough(dir spec.Dir, id pki.Identity, dial func(ctx context.Context, network, address string) (net.Conn, error)) (*rest.Config, error) {
	cluster, err := dir.Load()
	if err != nil {
		return nil, err
	}
	secrets, err := dir.Secrets()
	if err != nil {
		return nil, err
	}
	certificate, err := secrets.Cluster.Renewing(id)
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host: "https://" + cluster.InsideAPI().String(),
		// It has no proxy: the user's proxy variables are for image pulls.
		Transport: certificate.Transport(&http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: secrets.Cluster.Pool()}, TLSHandshakeTimeout: 10 * time.Second,
			DialContext: dial, IdleConnTimeout: 90 * time.Second,
			DisableCompression: true, // within one machine it only costs time
			ForceAttemptHTTP2:  true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		}),
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		QPS:           -1,
	}, nil
}
