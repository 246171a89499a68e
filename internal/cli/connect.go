package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/kubeconfig"
	"github.com/coracle/coracle/internal/view"
)

// target is the cluster of a command that works on any Kubernetes.
type target struct {
	app                 *app
	cmd                 *cobra.Command
	kubeconfig, context string
}

// targetFlags gives a command --kubeconfig and --context.
func (a *app) targetFlags(cmd *cobra.Command) *target {
	t := &target{app: a, cmd: cmd}
	cmd.Flags().StringVar(&t.kubeconfig, "kubeconfig", "", "the kubeconfig `file` of any Kubernetes cluster (default: as kubectl finds it)")
	cmd.Flags().StringVar(&t.context, "context", "", "the kubeconfig's context (default: the current one)")
	return t
}

// connect reaches the cluster that --name picks if that is given, and otherwise
// the one that kubectl would. It also returns the context's namespace.
func (t *target) connect(ctx context.Context) (c *view.Cluster, namespace string, err error) {
	rules := kubeconfig.NewLoader(t.kubeconfig)
	chosen := t.kubeconfig != "" || t.context != ""
	if t.cmd.Flags().Changed("name") && chosen {
		return nil, "", errors.New("--name picks a cluster of Coracle's, so it cannot go with --kubeconfig or --context")
	}
	if t.cmd.Flags().Changed("name") || !chosen && !hasCurrentContext(rules) {
		local, err := t.runningCluster()
		if err != nil {
			return nil, "", err
		}
		rules.ExplicitPath = local.Dir.Kubeconfig()
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: t.context})
	config, err := loader.ClientConfig()
	if err == nil {
		namespace, _, err = loader.Namespace()
	} else if clientcmd.IsEmptyConfig(err) {
		err = rules.WhyEmpty(t.context)
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	c, err = view.Connect(ctx, config)
	return c, namespace, err
}

// hasCurrentContext is also true of a broken kubeconfig, whose error the user should see.
func hasCurrentContext(rules kubeconfig.Loader) bool {
	config, err := rules.Load()
	return err != nil || config.CurrentContext != ""
}

func (t *target) runningCluster() (cluster.Cluster, error) {
	local, err := t.app.cluster()
	if err == nil {
		_, err = local.LoadRunning()
	}
	return local, err
}
