package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
)

func newNode(a *app) *cobra.Command {
	return parent(&cobra.Command{
		Use:   "node",
		Short: "Add, remove, switch off or cut off a node",
		Long: `Change the nodes of a running cluster. These commands act on the real processes and
links. The control plane learns of a failure only as it would in production.`,
		Example: `  coracle node add --cpu 1 --memory 512Mi
  coracle node kill coracle-worker && kubectl get nodes --watch`,
	},
		newNodeAdd(a),
		newNodeRemove(a),
		newNodeOperation(a, "stop", "Shut a node down cleanly, stopping its pods", control.Stop),
		newNodeOperation(a, "start", "Switch a node on", control.Start),
		newNodeOperation(a, "reboot", "Shut a node down cleanly and switch it on again", control.Stop, control.Start),
		newNodeOperation(a, "kill", "Cut a node's power", control.Kill),
		newNodeOperation(a, "partition", "Pull a node's network cable; its containers run on", control.Partition),
		newNodeOperation(a, "heal", "Plug a node's network cable back in", control.Heal),
	)
}

func newNodeAdd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "add [NAME]",
		Short:             "Add a worker",
		Example:           "  coracle node add\n  coracle node add gpu-1 --memory 4Gi --label pool=gpu --taint pool=gpu:NoSchedule",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cpu, memory := sizeFlags(cmd, "the node's", "as given to up")
	labels := cmd.Flags().StringSlice("label", nil, "a label, as `KEY=VALUE`")
	taints := cmd.Flags().StringSlice("taint", nil, "a taint, as `KEY[=VALUE]:EFFECT`")
	cmd.RunE = a.onCluster(func(ctx context.Context, c cluster.Cluster, args []string) (err error) {
		node := spec.Node{Name: strings.Join(args, ""), MilliCPU: cpu.MilliValue(), Memory: memory.Value()}
		if node.Labels, err = parseLabels(*labels); err != nil {
			return err
		}
		if node.Taints, err = parseTaints(*taints); err != nil {
			return err
		}
		name, err := c.AddNode(ctx, node)
		if err == nil {
			_, err = fmt.Fprintln(a.Out, name)
		}
		return err
	})
	return cmd
}

func newNodeRemove(a *app) *cobra.Command {
	cmd := a.nodeCommand("remove", "Drain a worker, and remove it with its disk")
	cmd.Long = `Drain a worker as "kubectl drain --ignore-daemonsets --delete-emptydir-data" does, and then
remove it with its disk. If the drain fails, the node stays.`
	force := cmd.Flags().Bool("force", false, "do not drain it first")
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long the drain may take")
	cmd.RunE = a.onCluster(func(ctx context.Context, c cluster.Cluster, args []string) error {
		return c.RemoveNode(ctx, nodeName(args), *force, *timeout)
	})
	return cmd
}

func newNodeOperation(a *app, verb, short string, actions ...control.Action) *cobra.Command {
	cmd := a.nodeCommand(verb, short)
	cmd.RunE = a.onCluster(func(ctx context.Context, c cluster.Cluster, args []string) error {
		node, err := c.Operate(ctx, nodeName(args), actions...)
		if err != nil {
			return err
		}
		if node.On && !node.Partitioned {
			a.progress.Step("Node %s is Ready", node.Name)
			return nil
		}
		undo := "heal"
		if !node.On {
			undo = "start"
		}
		a.progress.Step("Node %s is %s", node.Name, machineState(node))
		a.progress.Note("Watch with:  %s get nodes --watch\nUndo with:   %s", c.Command("kubectl"), c.Command("node "+undo+" "+node.Name))
		return nil
	})
	return cmd
}

// nodeCommand starts a command that takes the name of a node.
func (a *app) nodeCommand(verb, short string) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " NAME",
		Short:             short,
		Example:           "  coracle node " + verb + " coracle-worker",
		Args:              cobra.MatchAll(cobra.MaximumNArgs(1), a.needNode),
		ValidArgsFunction: completeWith(a.nodeNames),
	}
}

func (a *app) needNode(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name a node: %s %s", cmd.CommandPath(), cmp.Or(strings.Join(a.nodeNames(), "|"), "NAME"))
	}
	return nil
}

// nodeName also takes what `kubectl get nodes -o name` prints.
func nodeName(args []string) string { return strings.TrimPrefix(args[0], "node/") }

func (a *app) nodeNames() []string {
	c, err := a.cluster()
	if err != nil {
		return nil
	}
	described, err := c.Load()
	if err != nil {
		return nil
	}
	return cluster.NodeNames(described)
}
