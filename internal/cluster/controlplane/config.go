// Package controlplane runs the API server, the scheduler and the controllers
// in one process, on one set of informers.
package controlplane

import (
	"net"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
)

// Config is what a control plane runs on.
type Config struct {
	Dir     spec.Dir
	Cluster *spec.Cluster
	Secrets *pki.Secrets
	// Listeners are where the API is served.
	Listeners []net.Listener
	// Site is set exactly if Cluster.Server is.
	Site *Site
}
