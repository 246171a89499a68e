package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/kubeconfig"
)

func newKubeconfig(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print the path of a kubeconfig for this cluster alone",
		Example: `  export KUBECONFIG="$(coracle kubeconfig)"`,
		Args:    cobra.NoArgs,
		RunE: a.onCluster(func(_ context.Context, c cluster.Cluster, _ []string) error {
			if _, err := c.Load(); err != nil {
				return err
			}
			path, err := kubeconfig.ForVariable(c.Dir.Kubeconfig())
			if err == nil {
				_, err = fmt.Fprintln(a.Out, path)
			}
			return err
		}),
	}
}
