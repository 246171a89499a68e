// Package early runs the supervisor and the keeper from its initializer, so
// that they pay neither the time nor the memory of the Kubernetes packages.
//
// Go initializes a package once its imports are done, taking the first by
// import path. That puts this one ahead of k8s.io as long as it imports only
// small packages; a test of the built program holds the order.
package early

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/cluster/nodeboot"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/runtime/keeper"
)

// furnished is set in the environment of a keeper that has started afresh.
const furnished = "CORACLE_NODE_FURNISHED"

func init() {
	if len(os.Args) < 4 || os.Args[1] != spec.PartCommand {
		return
	}
	dir := spec.Dir(os.Args[3])
	switch os.Args[2] {
	case spec.Supervisor:
		exitAfter(func(ctx context.Context) error {
			return supervisor.Run(ctx, dir, spec.Inherited(0), spec.Inherited(1))
		})
	case spec.Keeper:
		exitAfter(func(ctx context.Context) error {
			return runKeeper(ctx, dir, os.Args[len(os.Args)-1])
		})
	case machine.ProbePart:
		exitAfter(func(ctx context.Context) error { return machine.Probe(ctx, os.Args[3], os.Stdout) })
	case machine.NodeProbePart:
		exitAfter(func(context.Context) error { return machine.ProbeNode(os.Args[3], os.Stdout) })
	case machine.OwnersPart:
		exitAfter(func(context.Context) error { return machine.RestoreOwners(spec.Home(os.Args[3])) })
	case spec.MachineKeeper:
		exitAfter(func(ctx context.Context) error {
			return runMachineKeeper(ctx, dir, os.Args[len(os.Args)-1])
		})
	}
}

// exitAfter stands in for main, which these parts never reach.
func exitAfter(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// runKeeper furnishes the node and then starts afresh, because the cgroup
// library studies /sys/fs/cgroup as it loads, when that was still the machine's.
func runKeeper(ctx context.Context, dir spec.Dir, node string) error {
	if os.Getenv(furnished) != "" {
		return keeper.Run(ctx, dir.Node(node))
	}
	if err := supervisor.Report(spec.Inherited(0), furnish(dir, node)); err != nil {
		return err
	}
	return syscall.Exec(dir.EarlyProgram(), os.Args, append(os.Environ(), furnished+"=1"))
}

func furnish(dir spec.Dir, name string) error {
	cluster, err := dir.Load()
	if err != nil {
		return err
	}
	node, ok := cluster.Node(name)
	if !ok {
		return fmt.Errorf("cluster %q has no node %q", cluster.Name, name)
	}
	group, err := supervisor.Cgroup(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir.SharedVolumes(), 0o755); err != nil {
		return err
	}
	node.Mounts = append(node.Mounts, spec.Mount{HostPath: dir.SharedVolumes(), NodePath: spec.SharedVolumesPath})
	return nodeboot.Furnish(dir.Node(name), node, group.Child(supervisor.NodeCgroup(node)))
}
