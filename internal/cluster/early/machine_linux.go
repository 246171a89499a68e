package early

import (
	"context"
	"os"
	"syscall"

	"github.com/coracle/coracle/internal/cluster/nodeboot"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/runtime/keeper"
)

// runMachineKeeper is runKeeper for a joined machine. It reports only once it
// holds the claim by which the next `join` finds it, so the gate stays open meanwhile.
func runMachineKeeper(ctx context.Context, dir spec.Dir, node string) error {
	if os.Getenv(furnished) == "" {
		err := furnishMachine(dir, node)
		if err == nil {
			err = syscall.Exec(dir.EarlyProgram(), os.Args, append(os.Environ(), furnished+"=1"))
		}
		return supervisor.Report(spec.Inherited(0), err)
	}
	if err := supervisor.Report(spec.Inherited(0), filelock.ClaimForLife(dir.KeeperClaim())); err != nil {
		return err
	}
	return keeper.Run(ctx, dir.Node(node))
}

func furnishMachine(dir spec.Dir, node string) error {
	group, err := supervisor.Cgroup(dir)
	if err != nil {
		return err
	}
	return nodeboot.FurnishMachine(dir.Node(node), group)
}
