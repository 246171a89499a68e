package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/dashboard"
)

func newDashboard(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Show the cluster live, in a browser",
		Long: `Serve one live page on loopback, and print its address. It shows nodes, pods and
autoscalers, says why each is as it is, and draws rehearsals. It works on any
Kubernetes cluster, and only reads unless --allow-changes is given.`,
		Example: `  coracle dashboard
  coracle dashboard --allow-changes --port 8001
  coracle dashboard --context staging`,
		Args: cobra.NoArgs,
	}
	target := a.targetFlags(cmd)
	port := cmd.Flags().Uint16("port", 0, "the port on 127.0.0.1 (default: any free one)")
	allowChanges := cmd.Flags().Bool("allow-changes", false, "add buttons that cordon, drain and fail nodes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, _, err := target.connect(cmd.Context())
		if err != nil {
			return err
		}
		config := dashboard.Config{Cluster: c, Title: cmp.Or(target.context, c.Config.Host), Kubectl: target.kubectl(), AllowChanges: *allowChanges}
		if local, found := a.clusterAt(c.Config.Host); found {
			config.Title, config.Machines = local.Dir.Name(), machines{local}
			if cmd.Flags().Changed("name") {
				config.Kubectl = local.Command("kubectl")
			}
		}
		d, err := dashboard.Listen(config, *port)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.Out, d.URL())
		a.progress.Note("Open that address in a browser. Ctrl-C stops the dashboard.")
		return d.Serve(cmd.Context())
	}
	return cmd
}

// kubectl starts a command for the same cluster, quoted for a shell.
func (t *target) kubectl() string {
	command := "kubectl"
	for _, flag := range [][2]string{{"kubeconfig", t.kubeconfig}, {"context", t.context}} {
		if flag[1] != "" {
			command += fmt.Sprintf(" --%s '%s'", flag[0], strings.ReplaceAll(flag[1], "'", `'\''`))
		}
	}
	return command
}

// clusterAt finds the running cluster of this home whose API server has the address.
func (a *app) clusterAt(server string) (cluster.Cluster, bool) {
	home, err := spec.FindHome()
	if err != nil {
		return cluster.Cluster{}, false
	}
	for _, name := range a.clusterNames() {
		local := cluster.Cluster{Dir: home.Cluster(name), Progress: a.progress}
		if described, err := local.LoadRunning(); err == nil && "https://"+described.API.String() == server {
			return local, true
		}
	}
	return cluster.Cluster{}, false
}

// machines lets the dashboard switch a local cluster's nodes off and on.
type machines struct{ cluster.Cluster }

func (m machines) Operate(ctx context.Context, verb, node string) error {
	_, err := m.Cluster.Operate(ctx, node, map[string]control.Action{"kill": control.Kill, "start": control.Start}[verb])
	return err
}
