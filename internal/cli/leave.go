package cli

import "github.com/spf13/cobra"

func newLeave(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "leave",
		Short: "Undo join: stop being a node",
		Long: `Stop "coracle join" and the node's pods, delete the Node if a server can be reached, and
remove all that joining added to this machine. The data of persistent volumes and the
images that you loaded stay. It does not drain the node: run "kubectl drain" first.`,
		Example: "  coracle leave",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			machine, err := a.machine()
			if err != nil {
				return err
			}
			return machine.Leave(cmd.Context())
		},
	}
}
