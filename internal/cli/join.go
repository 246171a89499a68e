package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/spec"
)

type joinFlags struct {
	token, node, address string
	labels, taints       []string
	pulls                pullFlags
}

func newJoin(a *app) *cobra.Command {
	var f joinFlags
	cmd := &cobra.Command{
		Use:   "join [URL]",
		Short: "Make this machine a node, in the foreground",
		Long: `Make this machine a node of the cluster that "coracle server" serves at URL, and run the
node until interrupted. Its containers keep running after that. Run it again, with or
without the URL and the token, to resume.

It needs root, and changes this machine's links, routes, nftables and forwarding.
"coracle leave" undoes all of that.`,
		Example: `  coracle join https://192.0.2.10:6443 --token "$TOKEN"
  coracle join https://192.0.2.10:6443 --token "$TOKEN" --node-name gpu-1 --taint pool=gpu:NoSchedule
  coracle join               # resume`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := f.options(cmd, args)
			if err != nil {
				return err
			}
			machine, err := a.machine()
			if err != nil {
				return err
			}
			options.Output, _ = a.Err.(*os.File) // without one, the agent writes a log file
			return machine.Join(cmd.Context(), options)
		},
	}
	set := cmd.Flags()
	set.StringVar(&f.token, "token", "", "a `token` from \"coracle token create\" (also CORACLE_TOKEN, which ps does not show)")
	set.StringVar(&f.node, "node-name", "", "the node's `name` (default: the hostname)")
	set.StringVar(&f.address, "address", "", "the `IP` at which other machines reach this one (default: the one that reaches the server)")
	set.StringSliceVar(&f.labels, "label", nil, "a label, as `KEY=VALUE`")
	set.StringSliceVar(&f.taints, "taint", nil, "a taint, as `KEY[=VALUE]:EFFECT`")
	f.pulls.declare(set, "pull images only from loopback, and resolve only the cluster's names")
	return cmd
}

func (f *joinFlags) options(cmd *cobra.Command, args []string) (o cluster.JoinOptions, err error) {
	const variable = "CORACLE_TOKEN"
	o.URL, o.Token = strings.Join(args, ""), strings.TrimSpace(cmp.Or(f.token, os.Getenv(variable)))
	// The node's processes have no use for it.
	if err := os.Unsetenv(variable); err != nil {
		return o, err
	}
	if f.address != "" {
		if o.Address, err = netip.ParseAddr(f.address); err != nil || !o.Address.Is4() {
			return o, fmt.Errorf("--address takes an IPv4 address, not %.80q", f.address)
		}
	}
	node := &o.Settings.Node
	if node.Name = f.node; cmd.Flags().Changed("node-name") {
		if err := spec.CheckNodeName(f.node); err != nil {
			return o, fmt.Errorf("--node-name: %w", err)
		}
	}
	var labelsErr, taintsErr error
	node.Labels, labelsErr = parseLabels(f.labels)
	node.Taints, taintsErr = parseTaints(f.taints)
	offline, mirrors, err := f.pulls.parse(cmd.Flags())
	o.Settings.Offline, o.Settings.InsecureRegistries, o.Settings.RegistryMirrors = ptr.Deref(offline, false), f.pulls.insecure, mirrors
	return o, errors.Join(labelsErr, taintsErr, err)
}

// machine is this machine, as a node of the cluster that --name picks.
func (a *app) machine() (cluster.Machine, error) {
	c, err := a.cluster()
	return cluster.Machine{Dir: c.Dir.Home().Machine(a.name), Progress: a.progress}, err
}
