package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/version"
)

func newVersion(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Example: "  coracle version -o json", Args: cobra.NoArgs}
	output := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		report := struct {
			Version    string `json:"version"`
			Kubernetes string `json:"kubernetes"`
			Go         string `json:"go"`
			Platform   string `json:"platform"`
		}{version.Coracle(), version.Kubernetes, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return output.print(a.Out, report, func(w io.Writer) {
			fmt.Fprintf(w, "coracle %s, Kubernetes %s, %s %s\n", report.Version, report.Kubernetes, report.Go, report.Platform)
		})
	}
	return cmd
}
