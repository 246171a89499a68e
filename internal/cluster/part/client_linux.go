package part

import (
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/network/redial"
	"github.com/coracle/coracle/internal/pki"
)

// clientConfig reaches the API server from inside the cluster, as id.
func (s stored) clientConfig(id pki.Identity) (*rest.Config, error) {
	return s.clientConfigThrough(id, redial.Dial)
}
