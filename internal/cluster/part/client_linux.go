package part

import (
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/redial"
	"github.com/coracle/coracle/internal/pki"
)

// clientConfig reaches the API server from inside the cluster, as id.
func clientConfig(dir spec.Dir, id pki.Identity) (*rest.Config, error) {
	return clientConfigThrough(dir, id, redial.Dial)
}
