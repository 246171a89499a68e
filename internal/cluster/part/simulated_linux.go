package part

import (
	"context"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/redial"
	"github.com/coracle/coracle/internal/pacing"
)

// Simulated runs all of a cluster's simulated nodes.
func Simulated(ctx context.Context, dir spec.Dir) error {
	s, err := load(dir)
	if err != nil {
		return err
	}
	api, err := s.fleetConfig(redial.Dial)
	if err != nil {
		return err
	}
	config := fleet.Config{API: api, Nodes: simulatedNodes(s.cluster), TimeScale: s.cluster.TimeScale, OpenShift: s.cluster.OpenShift}
	return pacing.ForSimulated(len(config.Nodes)).Around(ctx, func() error { return fleet.Run(ctx, config) })
}
