//go:build !linux

package cli

import (
	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/platform"
)

func newImage(*app) *cobra.Command {
	return &cobra.Command{
		Use:                "image",
		Aliases:            []string{"images"},
		Short:              "Load, list and remove container images (on Linux only)",
		DisableFlagParsing: true,
		RunE:               func(*cobra.Command, []string) error { return platform.NoContainers() },
	}
}

func newDemoImage(a *app) *cobra.Command { return newImage(a) }
