package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/version"
)

func newVersion(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Example: "  coracle version -o json", Args: cobra.NoArgs}
	output := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		build := version.Current()
		return output.print(a.Out, build, func(w io.Writer) {
			fmt.Fprintf(w, "coracle %s", build.Version)
			if build.Commit != "" {
				fmt.Fprintf(w, " (commit %.12s)", build.Commit)
			}
			cgo := "without cgo"
			if build.Cgo {
				cgo = "with cgo"
			}
			fmt.Fprintf(w, ", Kubernetes %s, %s %s %s\n", build.Kubernetes, build.Go, build.Platform, cgo)
		})
	}
	return cmd
}
