package controlplane

import "github.com/coracle/coracle/internal/controller"

// accessControllers guard the API: accounts, roles, certificates and quotas.
func accessControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return nil, nil
}
