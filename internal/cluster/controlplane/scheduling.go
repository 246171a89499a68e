package controlplane

import (
	"slices"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/budget"
	"github.com/coracle/coracle/internal/controller/nodelifecycle"
	"github.com/coracle/coracle/internal/scheduler"
)

// schedulingControllers place pods, and look after nodes, budgets and volumes.
func schedulingControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return slices.Concat([]controller.Controller{scheduler.New(env)}, nodelifecycle.New(env), budget.New(env)), nil
}
