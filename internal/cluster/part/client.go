// Package part wires together each of a local cluster's processes.
package part

import (
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/redial"
	"github.com/coracle/coracle/internal/pki"
)

// clientConfig reaches the API server from inside the cluster, as id.
func clientConfig(dir spec.Dir, id pki.Identity) (*rest.Config, error) {
	cluster, err := dir.Load()
	if err != nil {
		return nil, err
	}
	secrets, err := dir.Secrets()
	if err != nil {
		return nil, err
	}
	pair, err := secrets.Cluster.Issue(id)
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            "https://" + cluster.InsideAPI().String(),
		TLSClientConfig: rest.TLSClientConfig{CAData: secrets.Cluster.PEM.Cert, CertData: pair.Cert, KeyData: pair.Key},
		ContentConfig:   rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		Dial:            redial.Dial,
		Proxy:           noProxy,
		QPS:             -1,
	}, nil
}

// noProxy keeps the user's proxy variables, which are for image pulls, out of the cluster's own traffic.
func noProxy(*http.Request) (*url.URL, error) { return nil, nil }
