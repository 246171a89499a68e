package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/demo"
	"github.com/coracle/coracle/internal/platform"
)

func newDemo(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo [TOUR]",
		Short: "Take a guided tour on a throwaway cluster",
		Long: `Take a guided tour on a throwaway cluster. Every command that it shows really runs.
It needs no network or files, and leaves your clusters and kubeconfig alone.

Tours, the first of which is the default:`,
		Example: "  coracle demo\n  coracle demo probes",
		Args:    cobra.MaximumNArgs(1),
	}
	tours := demo.Tours()
	for _, tour := range tours {
		cmd.Long += fmt.Sprintf("\n  %-10s %s", tour.Name, tour.About)
		cmd.ValidArgs = append(cmd.ValidArgs, tour.Name)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		chosen := slices.Index(cmd.ValidArgs, append(args, tours[0].Name)[0])
		if chosen < 0 {
			return fmt.Errorf("there is no tour %q, only %s", args[0], strings.Join(cmd.ValidArgs, ", "))
		}
		if err := platform.NoContainers(); err != nil {
			return err
		}
		if cmd.Flags().Changed("name") {
			a.progress.Warn("--name has no effect: a tour's cluster is in a temporary home of its own")
		}
		audience := demo.Audience{Out: a.Out, Colour: inColour(a.Out)}
		if isTerminal(a.In) && isTerminal(a.Out) {
			audience.Keys = a.In
		}
		return demo.Run(cmd.Context(), tours[chosen], audience)
	}
	cmd.AddCommand(newDemoImage(a), &cobra.Command{
		Use:    demo.AppCommand + " VERB [ARGUMENT]",
		Hidden: true,
		Args:   cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return demo.App(cmd.Context(), a.Out, args[0], strings.Join(args[1:], ""))
		},
	})
	return cmd
}
