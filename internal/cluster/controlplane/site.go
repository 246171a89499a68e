package controlplane

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol/registrar"
)

// Site is what a control plane for real machines has beyond a local cluster's.
type Site struct {
	// Store is open, and outlasts the control plane. If it is shared, a Lease elects who runs the controllers.
	Store   *store.Store
	Servers func(context.Context) ([]registrar.Server, error)
	// NodeCertificateLife is how long a joined node's certificates last.
	NodeCertificateLife time.Duration
	// Serving runs for as long as the API does. An error from it ends the control plane.
	Serving func(context.Context, kubernetes.Interface) error
}

func (s *Site) configure(config *api.Config, described *spec.Cluster) {
	config.Store, config.JoinedPods = s.Store, described.Network.Pods
	config.Hosts = described.Server.Hosts
	config.Roles, config.Bindings = registrar.Access()
	config.Endpoints = func(ctx context.Context) (live []netip.AddrPort, err error) {
		servers, err := s.Servers(ctx)
		for _, server := range servers {
			if server.Live && !server.Address.Addr().IsLoopback() {
				live = append(live, server.Address)
			}
		}
		slices.SortFunc(live, netip.AddrPort.Compare)
		return live, err
	}
}

// installRoutes adds those that every server answers for itself.
func (s *Site) installRoutes(routes *http.ServeMux, client kubernetes.Interface, config Config) {
	registrar.Install(routes, registrar.Config{
		Client: client, Authority: config.Secrets.Cluster, Network: config.Cluster.Network, TimeScale: config.Cluster.TimeScale,
		Life: s.NodeCertificateLife, Servers: s.Servers,
	})
	routes.Handle("GET "+api.BackupPath, api.Backup(s.Store))
}
