package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/plaintext"
)

func newStatus(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show a cluster's nodes, published URLs, processes and logs",
		Example: "  coracle status\n  coracle status -o json",
		Args:    cobra.NoArgs,
	}
	output := outputFlag(cmd)
	cmd.RunE = a.onCluster(func(ctx context.Context, c cluster.Cluster, _ []string) error {
		if c.IsServer() {
			return a.serverStatus(ctx, c, output)
		}
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		return output.print(a.Out, status, func(w io.Writer) {
			printSummary(w, status)
			if status.State != cluster.Running {
				row(w, "Resume with:", c.Command("up"))
				return
			}
			printNodes(w, status.Nodes)
			printPublished(w, status)
			printParts(w, status.Parts)
		})
	})
	return cmd
}

func printSummary(w io.Writer, status *cluster.Status) {
	row(w, "Cluster:", status.Name)
	row(w, "State:", status.State)
	row(w, "Server:", status.Server)
	row(w, "Context:", status.Context)
	row(w, "Nodes:", nodeCount(status.Summary))
	if status.Offline {
		row(w, "Offline:", "nothing beyond loopback is contacted")
	}
	if status.TimeScale != 1 {
		row(w, "Time scale:", status.TimeScale)
	}
	if status.Problem != "" {
		row(w, "Problem:", status.Problem)
	}
}

func printNodes(w io.Writer, nodes []cluster.NodeStatus) {
	row(w, "\nNODE", "MACHINE", "READY", "ADDRESS")
	for _, node := range nodes {
		ready := "unknown"
		if node.Ready != nil {
			ready = fmt.Sprint(*node.Ready)
		}
		row(w, node.Name, machineState(node.Node), ready, cmp.Or(node.Address, "-"))
	}
}

func machineState(node control.Node) string {
	switch {
	case node.On && node.Partitioned:
		return "on, partitioned"
	case node.On:
		return "on"
	case node.Partitioned:
		return "off, partitioned"
	}
	return "off"
}

func printPublished(w io.Writer, status *cluster.Status) {
	if len(status.Published) == 0 {
		return
	}
	row(w, "\nPUBLISHED", "KIND", "PORT", "URL")
	for _, port := range status.Published {
		url := cmp.Or(port.URL, "none")
		if port.Problem != "" {
			url += " (" + port.Problem + ")"
		}
		row(w, port.Target, port.Kind, fmt.Sprintf("%d/%s", port.TargetPort, port.Protocol), url)
	}
}

func printParts(w io.Writer, parts []control.Part) {
	row(w, "\nPART", "NODE", "PID", "FAILURES", "LOG")
	for _, part := range parts {
		pid := "-"
		if part.PID != 0 {
			pid = fmt.Sprint(part.PID)
		}
		row(w, part.Name, cmp.Or(part.Node, "-"), pid, part.Failures, part.Log)
	}
}

func (a *app) serverStatus(ctx context.Context, c cluster.Cluster, output *format) error {
	status, err := c.ServerStatus(ctx)
	if err != nil {
		return err
	}
	return output.print(a.Out, status, func(w io.Writer) {
		printSummary(w, &cluster.Status{Summary: status.Summary, TimeScale: 1})
		row(w, "Etcd:", cmp.Or(strings.Join(status.Etcd, ", "), "embedded"))
		if status.State != cluster.Running {
			row(w, "Resume with:", c.StartCommand())
			return
		}
		row(w, "Live servers:", cmp.Or(strings.Join(status.Servers, ", "), "unknown"))
		row(w, "Leader:", cmp.Or(status.Leader, "unknown"))
		row(w, "\nNODE", "READY", "ADDRESS", "POD RANGE")
		for _, node := range status.Nodes {
			row(w, node.Name, node.Ready, plaintext.Line(node.Address), node.PodRange)
		}
	})
}
