package controlplane

import (
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/account"
)

// accessControllers guard the API: accounts, roles, certificates and quotas.
func accessControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return []controller.Controller{
		account.NewDefaults(env, config.Secrets.Cluster.PEM.Cert),
	}, nil
}
