package aggregation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/transport"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	registrationlisters "k8s.io/kube-aggregator/pkg/client/listers/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/controllers/status/remote"

	"github.com/coracle/coracle/internal/api/connect"
	"github.com/coracle/coracle/internal/pki"
)

const (
	readPatience = 10 * time.Second
	readLimit    = 32 << 20
)

// Remotes reads from the servers of aggregated APIs, outside the paths that the aggregator proxies.
type Remotes struct {
	Services registrationlisters.APIServiceLister
	Network  *connect.Network
	// Client is the front proxy's certificate.
	Client pki.Pair
}

// Versions lists the aggregated APIs that are available, in a fixed order.
func (r Remotes) Versions() (versions []schema.GroupVersion) {
	services, _ := r.Services.List(labels.Everything()) // a cache cannot fail
	slices.SortFunc(services, func(a, b *registrationv1.APIService) int { return strings.Compare(a.Name, b.Name) })
	for _, service := range services {
		if service.Spec.Service != nil && helper.IsAPIServiceConditionTrue(service, registrationv1.Available) {
			versions = append(versions, schema.GroupVersion{Group: service.Spec.Group, Version: service.Spec.Version})
		}
	}
	return versions
}

// Read gets JSON from a version's server, as the user that upstream does. If there is none, the error is fs.ErrNotExist.
func (r Remotes) Read(ctx context.Context, version schema.GroupVersion, path string) ([]byte, error) {
	service, err := r.Services.Get(version.Version + "." + version.Group)
	if err != nil || service.Spec.Service == nil {
		return nil, fs.ErrNotExist
	}
	at, err := r.Network.ResolveEndpoint(service.Spec.Service.Namespace, service.Spec.Service.Name, *service.Spec.Service.Port)
	if err != nil {
		return nil, err
	}
	direct := r.Network.Aggregated()
	defer direct.CloseIdleConnections()
	if direct.TLSClientConfig, err = transport.TLSConfigFor(remote.BuildTransportConfig(nil, r.Client.Cert, r.Client.Key, service)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+at.Host+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	// A transport follows no redirect, which could lead the certificate elsewhere.
	response, err := transport.NewAuthProxyRoundTripper("system:aggregator", "", nil, nil, direct).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, fs.ErrNotExist
	} else if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, readLimit+1))
	if len(body) > readLimit {
		return nil, fmt.Errorf("it is over %d MiB", readLimit>>20)
	}
	return body, err
}
