package cli

import (
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	kubectl "k8s.io/kubectl/pkg/cmd"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"

	_ "github.com/coracle/coracle/internal/cli/untranslated" // see its comment
	"github.com/coracle/coracle/internal/cluster/kubeconfig"
	"github.com/coracle/coracle/internal/cluster/spec"
)

func newKubectl(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "kubectl [--name NAME] ARGS...",
		Short: "Run the built-in kubectl on a cluster",
		Long: `Run the built-in kubectl. It talks to the cluster that --name picks, whatever your
current context is, unless you give it --context or --kubeconfig. --name must come
first, since some of kubectl's commands have a --name of their own.

Run through a link named kubectl, the program is plain kubectl, on your current context.`,
		Example:            "  coracle kubectl get pods -o wide\n  coracle kubectl --name big get nodes",
		DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.runKubectl(args)
		},
		// kubectl answers the shell itself, and exits.
		ValidArgsFunction: func(_ *cobra.Command, args []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if a.runKubectl(append(args, word), cobra.ShellCompRequestCmd) == nil {
				os.Exit(0)
			}
			return nil, cobra.ShellCompDirectiveError
		},
	}
}

// runKubectl hands the process over: kubectl reads os.Args, handles signals and exits by itself.
func (a *app) runKubectl(args []string, before ...string) error {
	a.name, args = cutName(args)
	if !hasFlag(args, "--context", "--kubeconfig") {
		c, err := a.cluster()
		if err != nil {
			return err
		}
		if _, err := c.LoadRunning(); err != nil && len(before) == 0 && needsServer(args) {
			return err
		}
		path, err := kubeconfig.ForVariable(c.Dir.Kubeconfig())
		if err != nil {
			return err
		}
		if err := os.Setenv("KUBECONFIG", path); err != nil {
			return err
		}
	}
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	Kubectl(slices.Concat(before, args))
	return nil
}

// IsKubectl says whether the program was run by that name, through a link.
func IsKubectl(arg0 string) bool { return strings.TrimSuffix(filepath.Base(arg0), ".exe") == "kubectl" }

// Kubectl is plain kubectl, on the current context. It exits if it fails.
func Kubectl(args []string) {
	os.Args = append([]string{"kubectl"}, args...)
	_, err := logs.GlogSetter(kubectl.GetLogVerbosity(os.Args))
	cmdutil.CheckErr(err)
	cmdutil.CheckErr(cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()))
}

func cutName(args []string) (name string, rest []string) {
	if len(args) >= 2 && args[0] == "--name" {
		return args[1], args[2:]
	}
	if len(args) >= 1 {
		if name, ok := strings.CutPrefix(args[0], "--name="); ok {
			return name, args[1:]
		}
	}
	return spec.DefaultName, args
}

// hasFlag looks no further than --, after which the words are a container's.
func hasFlag(args []string, flags ...string) bool {
	for _, arg := range args {
		if flag, _, _ := strings.Cut(arg, "="); arg == "--" || slices.Contains(flags, flag) {
			return arg != "--"
		}
	}
	return false
}

func needsServer(args []string) bool {
	local := []string{"help", "options", "completion", "config", "kustomize", "kuberc", "plugin"}
	return len(args) > 0 && !slices.Contains(local, args[0]) && !slices.Contains(args, "--dry-run=client") &&
		!hasFlag(args, "-h", "--help", "--client", "--local", "-s", "--server")
}
