package part

import (
	"context"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/redial"
)

// Simulated runs all of a cluster's simulated nodes.
func Simulated(ctx context.Context, dir spec.Dir) error {
	cluster, err := dir.Load()
	if err != nil {
		return err
	}
	api, err := fleetConfig(dir, redial.Dial)
	if err != nil {
		return err
	}
	return fleet.Run(ctx, fleet.Config{API: api, Nodes: simulatedNodes(cluster), TimeScale: cluster.TimeScale, OpenShift: cluster.OpenShift})
}
