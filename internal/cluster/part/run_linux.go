package part

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/signal"

	"github.com/coracle/coracle/internal/cluster/controlplane"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pacing"
)

// Run is the whole life of a process that the supervisor started. node matters only to an agent.
func Run(ctx context.Context, name string, dir spec.Dir, node string) error {
	switch name {
	case spec.ControlPlane:
		return controlPlane(ctx, dir)
	case spec.Host:
		return Host(ctx, dir, spec.Inherited(0))
	case spec.Simulated:
		return Simulated(ctx, dir)
	case spec.Standalone:
		return Standalone(ctx, dir)
	case spec.Agent, spec.MachineAgent:
		shutdown, stop := signal.NotifyContext(context.Background(), spec.ShutdownSignal)
		defer stop()
		if name == spec.MachineAgent {
			return machineAgent(ctx, dir, spec.Inherited(0), shutdown.Done())
		}
		at, err := localSite(dir, node)
		if err != nil {
			return err
		}
		return runAgent(ctx, at, shutdown.Done())
	}
	return fmt.Errorf("a cluster has no part %q", name)
}

// controlPlane is handed two listeners: one in the user's network, one in the fabric.
func controlPlane(ctx context.Context, dir spec.Dir) error {
	state, err := load(dir)
	if err != nil {
		return err
	}
	config := controlplane.Config{Dir: dir, Cluster: state.cluster, Secrets: state.secrets}
	for n := range 2 {
		file := spec.Inherited(n)
		listener, err := net.FileListener(file)
		if err = errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("take over the API's listener: %w", err)
		}
		config.Listeners = append(config.Listeners, listener)
	}
	return pacing.ForControlPlane(state.cluster.Simulated).Around(ctx, func() error { return controlplane.Run(ctx, config) })
}
