package controlplane

import "github.com/coracle/coracle/internal/controller"

// schedulingControllers place pods, and look after nodes, budgets and volumes.
func schedulingControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return nil, nil
}
