package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/spec"
)

func newList(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the clusters", Example: "  coracle list -o json", Args: cobra.NoArgs}
	output := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		home, err := spec.FindHome()
		if err != nil {
			return err
		}
		names, err := cluster.Names(home)
		if err != nil {
			return err
		}
		clusters := []cluster.Summary{}
		for _, name := range names {
			summary := cluster.Cluster{Dir: home.Cluster(name)}.Summary()
			if summary.Problem != "" {
				a.progress.Warn("%s", summary.Problem)
			}
			clusters = append(clusters, summary)
		}
		return output.print(a.Out, clusters, func(w io.Writer) {
			if len(clusters) == 0 {
				a.progress.Note("There is no cluster. Create one with: coracle up")
				return
			}
			row(w, "NAME", "STATE", "NODES", "SERVER", "CONTEXT")
			for _, c := range clusters {
				row(w, c.Name, c.State, nodeCount(c), c.Server, c.Context)
			}
		})
	}
	return cmd
}

func nodeCount(c cluster.Summary) string {
	if c.Machines {
		return "joined machines"
	} else if c.SimulatedOnly {
		return fmt.Sprintf("%d simulated", c.NodeCount+c.Simulated)
	} else if c.Simulated > 0 {
		return fmt.Sprintf("%d and %d simulated", c.NodeCount, c.Simulated)
	}
	return fmt.Sprint(c.NodeCount)
}
