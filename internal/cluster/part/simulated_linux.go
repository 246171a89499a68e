package part

import (
	"context"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/spec"
)

// Simulated runs all of a cluster's simulated nodes.
func Simulated(ctx context.Context, dir spec.Dir) error {
	cluster, err := dir.Load()
	if err != nil {
		return err
	}
	api, err := clientConfig(dir, fleetIdentity())
	if err != nil {
		return err
	}
	return fleet.Run(ctx, fleet.Config{API: api, Nodes: simulatedNodes(cluster), TimeScale: cluster.TimeScale, OpenShift: cluster.OpenShift})
}
