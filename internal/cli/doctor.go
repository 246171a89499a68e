package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/cluster/spec"
)

type doctorReport struct {
	// Status is the worst of the findings'.
	Status   machine.Status   `json:"status"`
	Findings machine.Findings `json:"findings"`
}

func newDoctor(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can run real containers",
		Long: `Check that this machine can run real containers for you, and give the remedy for
whatever it lacks. It tries what a node does, and changes nothing.

It exits with 1 if no cluster could start, and otherwise with 0.`,
		Example: "  coracle doctor\n  coracle doctor -o json",
		Args:    cobra.NoArgs,
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		home, err := spec.FindHome()
		if err != nil {
			return err
		}
		report := doctorReport{Status: machine.OK, Findings: machine.Judge(machine.Gather(cmd.Context(), home))}
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		for _, status := range []machine.Status{machine.Warning, machine.Failed} {
			if len(report.Findings.With(status)) > 0 {
				report.Status = status
			}
		}
		if err := output.print(a.Out, report, report.write); err != nil || report.Status != machine.Failed {
			return err
		}
		return exitCode(1)
	}
	return cmd
}

func (r doctorReport) write(w io.Writer) {
	for _, finding := range r.Findings {
		fmt.Fprintf(w, "%-8s %-16s %s\n", finding.Status, finding.Check, strings.ReplaceAll(finding.String(), "\n", "\n"+strings.Repeat(" ", 9)))
	}
	fmt.Fprintln(w, map[machine.Status]string{
		machine.OK:      "\nThis machine can run Coracle.",
		machine.Warning: "\nThis machine can run Coracle, within the warnings above.",
		machine.Failed:  "\nThis machine cannot run real containers until what failed is mended.",
	}[r.Status])
}
