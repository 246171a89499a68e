package cli

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/rootless"
)

// asRoot makes a command that writes images' files run where their owners exist:
// for an ordinary user, it runs the whole command line again in a user namespace.
func (a *app) asRoot(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if rootless.Owner() != os.Geteuid() {
			return run(cmd, args)
		}
		home, err := spec.FindHome()
		if err != nil {
			return err
		}
		ids, err := machine.HomeIDs(home)
		if err != nil {
			return err
		} else if ids.Root() {
			return run(cmd, args)
		}
		again := exec.CommandContext(cmd.Context(), "/proc/self/exe", os.Args[1:]...)
		again.Args[0], again.Stdin, again.Stdout, again.Stderr = os.Args[0], a.In, a.Out, a.Err
		// An interrupt from the terminal reaches it as well, and it must get a chance to tidy up.
		again.Cancel = func() error { return again.Process.Signal(syscall.SIGTERM) }
		if err := rootless.Start(again, ids); err != nil {
			return machine.Explain(cmd.Context(), home, err)
		}
		var exit *exec.ExitError
		if err = again.Wait(); errors.As(err, &exit) && exit.Exited() {
			return exitCode(exit.ExitCode())
		}
		return err
	}
	return cmd
}
