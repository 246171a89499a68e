package controlplane

import "github.com/coracle/coracle/internal/controller"

// metricsControllers act on measurements.
func metricsControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return nil, nil
}
