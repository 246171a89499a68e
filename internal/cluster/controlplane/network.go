package controlplane

import (
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/dnsservice"
	"github.com/coracle/coracle/internal/controller/endpoints"
	"github.com/coracle/coracle/internal/controller/loadbalancer"
)

// networkControllers keep Services' endpoints and addresses current.
func networkControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	var balancer controller.Controller
	if config.Site == nil {
		balancer = loadbalancer.New(env, loadbalancer.Pool(config.Cluster.API.Port()))
	} else {
		balancer = loadbalancer.NewAbsent(env)
	}
	return []controller.Controller{
		endpoints.NewSlices(env),
		endpoints.NewLegacy(env),
		endpoints.NewMirror(env),
		balancer,
		dnsservice.New(env, config.Cluster.Network.DNS()),
	}, nil
}
