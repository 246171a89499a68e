package cli

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/demo"
	"github.com/coracle/coracle/internal/runtime/image"
)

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
