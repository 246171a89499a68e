package cli

import (
	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/demo"
)

func newDemo(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Take a guided tour on a throwaway cluster",
		Long: `Take a guided tour on a throwaway cluster. Every command that it shows really runs.
It needs no network or files, and leaves your clusters and kubeconfig alone.`,
		Example: "  coracle demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			audience := demo.Audience{Out: a.Out, Colour: inColour(a.Out)}
			if isTerminal(a.In) && isTerminal(a.Out) {
				audience.Keys = a.In
			}
			return demo.Run(cmd.Context(), demo.Drain, audience)
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use:    demo.ServeCommand,
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return demo.Serve(cmd.Context(), a.Out) },
	})
	return cmd
}
