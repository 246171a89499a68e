package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
)

func newDown(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop a cluster, and keep its objects and volumes",
		Example: "  coracle down && coracle up",
		Args:    cobra.NoArgs,
		RunE: a.onCluster(func(ctx context.Context, c cluster.Cluster, _ []string) error {
			if err := c.Down(ctx); err != nil {
				return err
			}
			a.progress.Note("Resume it with: %s", c.StartCommand())
			return nil
		}),
	}
}
