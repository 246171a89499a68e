package controlplane

import "github.com/coracle/coracle/internal/controller"

// workloadsControllers run workloads and clean up after them.
func workloadsControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return nil, nil
}
