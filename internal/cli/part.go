package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/cluster/part"
	"github.com/coracle/coracle/internal/cluster/spec"
)

// newPart is how the supervisor runs a cluster's other processes.
func newPart() *cobra.Command {
	return &cobra.Command{
		Use:    spec.PartCommand + " NAME DIR [NODE]",
		Hidden: true,
		Args:   cobra.RangeArgs(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			defer klog.Flush()
			return part.Run(klog.NewContext(cmd.Context(), klog.Background()), args[0], spec.Dir(args[1]), args[len(args)-1])
		},
	}
}
