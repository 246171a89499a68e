// Package cli is the command line: one file for each command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/kubeconfig"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/diskroom"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// app is what every command is handed.
type app struct {
	Streams
	progress progress
	// name is the value of --name.
	name string
}

// exitCode ends the program with a code, for a command that has said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs a command line, and returns the exit code.
func Main(args []string, streams Streams) int {
	store.SetGates()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt is not caught
	root := newRoot(&app{Streams: streams, progress: newProgress(streams.Err)})
	root.SetArgs(args)
	// Commands report their own errors, so client-go's logging would only repeat them.
	err := root.ExecuteContext(klog.NewContext(ctx, logr.Discard()))
	var code exitCode
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		fmt.Fprintln(streams.Err, "Interrupted.")
		return 130
	}
	fmt.Fprintln(streams.Err, "Error:", diskroom.Explain(err))
	if errors.As(err, new(tellsNothing)) {
		return int(cannotTell)
	}
	return 1
}

const (
	clusterGroup = "cluster"
	useGroup     = "use"
	askGroup     = "ask"
	machineGroup = "machine"
)

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "coracle",
		Short: "A Kubernetes cluster of several nodes, in one program",
		Long: `Coracle starts a Kubernetes-compatible cluster of several nodes, with real
containers and no Docker or VM. State lives in $CORACLE_HOME.`,
		Example: `  coracle demo               # a guided tour on a throwaway cluster
  coracle up                 # a control plane and two workers
  coracle kubectl get nodes`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see: %s --help", err, cmd.CommandPath())
	})
	root.PersistentFlags().StringVar(&a.name, "name", spec.DefaultName, "the cluster's name")
	completeFlag(root, "name", a.clusterNames)
	addGroup(root, clusterGroup, "Clusters:", newUp(a), newDown(a), newDelete(a), newStatus(a), newList(a), newNode(a), newDoctor(a))
	addGroup(root, useGroup, "Using a cluster:", newDemo(a), newImage(a), newKubectl(a), newKubeconfig(a))
	addGroup(root, machineGroup, "Real machines:", newServer(a), newToken(a), newJoin(a), newLeave(a))
	addGroup(root, askGroup, "Asking about any Kubernetes cluster:", newWhy(a), newRehearse(a), newCapacity(a), newDashboard(a))
	root.AddCommand(newVersion(a), newPart(), newReference(a))
	return root
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = id
		root.AddCommand(cmd)
	}
}

// parent makes a command that only holds others, and refuses one that it does not hold.
func parent(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(children...)
	return cmd
}

// cluster is the one that --name picks.
func (a *app) cluster() (cluster.Cluster, error) {
	if err := spec.CheckName(a.name); err != nil {
		return cluster.Cluster{}, fmt.Errorf("--name: %w", err)
	}
	home, err := spec.FindHome()
	return cluster.Cluster{Dir: home.Cluster(a.name), Progress: a.progress, UserKubeconfigs: kubeconfig.Paths()}, err
}

// onCluster makes the body of a command that acts on the cluster that --name picks.
func (a *app) onCluster(run func(ctx context.Context, c cluster.Cluster, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.cluster()
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

func (a *app) clusterNames() []string {
	home, err := spec.FindHome()
	if err != nil {
		return nil
	}
	names, _ := cluster.Names(home) // completion has nowhere to show an error
	return names
}

func completeWith(choices func() []string) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return choices(), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeFlag(cmd *cobra.Command, flag string, choices func() []string) {
	if err := cmd.RegisterFlagCompletionFunc(flag, completeWith(choices)); err != nil {
		panic(err) // the flag is not declared
	}
}
