package controlplane

import (
	"context"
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
	disks := localpath.Disks{
		NodeRoot: spec.LocalVolumesPath, SharedRoot: spec.SharedVolumesPath,
		Remove: func(_ context.Context, node, dir string) error { return config.Dir.RemoveVolume(node, dir) },
	}
	if config.Site != nil {
		agents, err := asAdministrator(config.Secrets.Cluster, "")
		if err != nil {
			return nil, err
		}
		disks.Apart, disks.Remove = true, removeThroughAgent(env, agents)
	}
	return slices.Concat(
		[]controller.Controller{scheduler.New(env), nodeconfig.New(env, config.Cluster.OpenShift)},
		nodelifecycle.New(env),
		budget.New(env),
		volume.New(env),
		localpath.New(env, disks),
	), nil
}
