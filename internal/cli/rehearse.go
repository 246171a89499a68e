package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/internal/rehearse"
	"github.com/coracle/coracle/internal/view"
)

// A rehearsal's exit codes. Since 1 means harm, an error is cannotTell.
const (
	findsHarm  exitCode = 1
	cannotTell exitCode = 2
)

// tellsNothing is an error of a command whose exit code 1 has a meaning of its own.
type tellsNothing struct{ error }

func (e tellsNothing) Unwrap() error { return e.error }

func newRehearse(a *app) *cobra.Command {
	cmd := parent(&cobra.Command{
		Use:   "rehearse",
		Short: "Show what a drain, a failure or a rolling reboot would do",
		Long: `Show what a drain, a failure or a rolling reboot would do to each pod and Service. It changes
nothing, and works on any Kubernetes cluster.

It exits 0 if all is safe, 1 if it finds harm, and 2 if it cannot tell. Harm is a block, an
outage, lost data, or a pod that is lost or cannot be placed.`,
	}, a.drainRehearsal(&cobra.Command{
		Use:     "drain NODE...",
		Short:   "Rehearse kubectl drain, with its flags",
		Example: "  coracle rehearse drain coracle-worker --ignore-daemonsets",
	}, rehearse.Drain), a.rehearsal(&cobra.Command{
		Use:     "lose NODE...",
		Short:   "Rehearse the sudden failure of nodes",
		Example: "  coracle rehearse lose coracle-worker\n  coracle rehearse lose -l topology.kubernetes.io/zone=a",
	}, rehearse.Lose), a.drainRehearsal(&cobra.Command{
		Use:     "roll [NODE...]",
		Short:   "Rehearse draining and rebooting every node in turn, and count how many are needed",
		Example: "  coracle rehearse roll --ignore-daemonsets\n  coracle rehearse roll -l pool=web --ignore-daemonsets",
	}, rehearse.Roll))
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := cobra.NoArgs(cmd, args); err != nil {
			return tellsNothing{err}
		}
		return nil
	}
	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		return tellsNothing{cmd.Root().FlagErrorFunc()(failed, err)}
	})
	return cmd
}

func (a *app) drainRehearsal(cmd *cobra.Command, play func(*view.View, []string, rehearse.DrainOptions) (*rehearse.Result, error)) *cobra.Command {
	var options rehearse.DrainOptions
	flags := cmd.Flags()
	flags.BoolVar(&options.IgnoreDaemonSets, "ignore-daemonsets", false, "leave the pods of DaemonSets")
	flags.BoolVar(&options.Force, "force", false, "also delete pods that have no controller")
	flags.BoolVar(&options.DeleteEmptyDirData, "delete-emptydir-data", false, "also delete pods that have emptyDir volumes")
	flags.BoolVar(&options.DisableEviction, "disable-eviction", false, "delete pods, whatever their budgets say")
	flags.StringVar(&options.PodSelector, "pod-selector", "", "drain only the pods that match this label `selector`")
	flags.IntVar(&options.SkipWaitForDeleteTimeoutSeconds, "skip-wait-for-delete-timeout", 0, "pass over pods whose deletion is more than this many `seconds` overdue")
	const accepted = "accepted as kubectl does, and has no bearing on a rehearsal"
	flags.Int("grace-period", -1, accepted)
	flags.Duration("timeout", 0, accepted)
	flags.Int64("chunk-size", 500, accepted)
	flags.String("dry-run", "none", accepted)
	flags.Lookup("dry-run").NoOptDefVal = "client"
	return a.rehearsal(cmd, func(v *view.View, nodes []string) (*rehearse.Result, error) {
		for _, name := range []string{"grace-period", "timeout"} {
			if flags.Changed(name) {
				v.Gap("--%s is not modelled: a rehearsal waits as long as pods take to stop and start", name)
			}
		}
		return play(v, nodes, options)
	})
}

func (a *app) rehearsal(cmd *cobra.Command, play func(*view.View, []string) (*rehearse.Result, error)) *cobra.Command {
	cluster, output := a.targetFlags(cmd), outputFlag(cmd)
	selector := cmd.Flags().StringP("selector", "l", "", "choose the nodes by this label `selector`")
	run := func(args []string) (*rehearse.Result, error) {
		switch {
		case len(args) > 0 && *selector != "":
			return nil, errors.New("give nodes by name or with -l, not both")
		case len(args) == 0 && *selector == "" && cmd.Name() != "roll":
			return nil, fmt.Errorf("name a node, or choose some with -l; see: %s --help", cmd.CommandPath())
		}
		c, _, err := cluster.connect(cmd.Context())
		if err != nil {
			return nil, err
		}
		v := c.View(cmd.Context())
		nodes, err := chooseNodes(v, args, *selector)
		if err != nil {
			return nil, err
		}
		result, err := play(v, nodes)
		if err != nil {
			return nil, err
		}
		return result, output.print(a.Out, result, result.Print)
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch result, err := run(args); {
		case err != nil:
			return tellsNothing{err}
		case result.Verdict == rehearse.Harm:
			return findsHarm
		case result.Verdict == rehearse.Unknown:
			return cannotTell
		}
		return nil
	}
	return cmd
}

// chooseNodes takes NAME or node/NAME, as kubectl does, or else selects.
func chooseNodes(v *view.View, args []string, selector string) (names []string, err error) {
	for _, arg := range args {
		names = append(names, strings.TrimPrefix(strings.TrimPrefix(arg, "nodes/"), "node/"))
	}
	if len(names) > 0 {
		return unique(names), nil
	}
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	nodes, listed := view.List[*corev1.Node](v, "")
	for _, node := range nodes {
		if parsed.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	if listed && len(names) == 0 {
		return nil, fmt.Errorf("no node matches the selector %q", selector)
	}
	return names, nil
}

// unique drops repeats, and keeps the order.
func unique(names []string) (kept []string) {
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}
