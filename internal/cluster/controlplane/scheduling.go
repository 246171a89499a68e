package controlplane

import (
	"slices"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/budget"
	"github.com/coracle/coracle/internal/controller/localpath"
	"github.com/coracle/coracle/internal/controller/nodeconfig"
	"github.com/coracle/coracle/internal/controller/nodelifecycle"
	"github.com/coracle/coracle/internal/controller/volume"
	"github.com/coracle/coracle/internal/scheduler"
)

// schedulingControllers place pods, and look after nodes, budgets and volumes.
func schedulingControllers(env controller.Env, config Config) ([]controller.Controller, error) {
	return slices.Concat(
		[]controller.Controller{scheduler.New(env), nodeconfig.New(env, config.Cluster.OpenShift)},
		nodelifecycle.New(env),
		budget.New(env),
		volume.New(env),
		localpath.New(env, localpath.Disks{SharedRoot: spec.SharedVolumesPath, Remove: config.Dir.RemoveVolume}),
	), nil
}
