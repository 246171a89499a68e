package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/demo"
	"github.com/coracle/coracle/internal/runtime/image"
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

func newDemoImage(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "image",
		Short: "Load " + demo.ImageName + ", the image that the guides use",
		Long: "Make the image " + demo.ImageName + ` from this program, and load it for every cluster. It needs no
network. A container's args say what it does:

` + demo.AppUsage,
		Example: "  coracle demo image\n  kubectl run web --image " + demo.ImageName,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			program, err := os.Executable()
			if err != nil {
				return err
			}
			store, err := openImages()
			if err != nil {
				return err
			}
			archive, w := io.Pipe()
			var writer sync.WaitGroup
			defer writer.Wait()
			defer archive.Close()
			writer.Go(func() { w.CloseWithError(demo.WriteImage(w, program)) })
			if _, err := store.Load(cmd.Context(), archive, image.LoadOptions{}); err != nil {
				return fmt.Errorf("load %s: %w", demo.ImageName, err)
			}
			_, err = fmt.Fprintln(a.Out, "Loaded", demo.ImageName)
			return err
		},
	}
}
