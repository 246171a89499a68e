package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
)

func newDelete(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "delete",
		Short:   "Stop a cluster, and remove its state and its context",
		Long:    "Stop a cluster, and remove its objects, volumes and context. Images stay, for other clusters.",
		Example: "  coracle delete --name big",
		Args:    cobra.NoArgs,
		RunE:    a.onCluster(func(ctx context.Context, c cluster.Cluster, _ []string) error { return c.Delete(ctx) }),
	}
}
