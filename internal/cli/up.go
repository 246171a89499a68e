package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/kindconfig"
	"github.com/coracle/coracle/internal/textfile"
	"github.com/coracle/coracle/internal/timescale"
)

type upFlags struct {
	set                       *pflag.FlagSet
	workers, nodes, simulated int
	config                    string
	cpu, memory               *quantity
	openShift                 bool
	simulatedOnly             bool
	timeScale                 float64
	pulls                     pullFlags
}

func newUp(a *app) *cobra.Command {
	var f upFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Create or resume a cluster",
		Long: `Create a cluster, resume a stopped one, or restart whatever has died in a running one.
It returns once a pod can be created and will run, and makes the context coracle-NAME
current in your kubeconfig.

A cluster keeps the flags that it was given. --offline, --time-scale and the registry
flags can be changed when it is resumed; the others are fixed when it is created.`,
		Example: `  coracle up
  coracle up --workers 4 --cpu 1 --memory 1Gi
  coracle up --config kind.yaml
  coracle up --name big --workers 0 --simulated 1000
  coracle up --simulated-only   # on macOS and Windows too
  coracle up --time-scale 10    # a lost node's pods move in 35 s, not 6 minutes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			began := time.Now()
			options, err := f.options(a)
			if err != nil {
				return err
			}
			c, err := a.cluster()
			if err != nil {
				return err
			}
			if err := c.Up(cmd.Context(), options); err != nil {
				return err
			}
			a.progress.Note("Up in %.1f s. Try: %s get nodes", time.Since(began).Seconds(), c.Command("kubectl"))
			return nil
		},
	}
	f.set = cmd.Flags()
	f.set.IntVar(&f.workers, "workers", 2, "how many worker nodes")
	f.set.IntVar(&f.nodes, "nodes", 3, "how many nodes, the control plane included")
	f.set.StringVar(&f.config, "config", "", "a kind Cluster `file`, or - for standard input")
	f.cpu, f.memory = sizeFlags(cmd, "each node's", "the machine's")
	f.set.IntVar(&f.simulated, "simulated", 0, "how many further nodes, which run no containers")
	f.set.BoolVar(&f.simulatedOnly, "simulated-only", false, "simulate every node, which needs neither root nor Linux")
	f.set.BoolVar(&f.openShift, "openshift", false, "add OpenShift's roles, projects, node groups and DeploymentConfigs")
	f.pulls.declare(f.set, "contact nothing beyond loopback")
	f.set.Float64Var(&f.timeScale, "time-scale", 1, "divide the long waits, such as back-offs and the node grace period, by `N`")
	cmd.MarkFlagsMutuallyExclusive("workers", "nodes", "config")
	return cmd
}

func (f *upFlags) options(a *app) (o cluster.Options, err error) {
	o = cluster.Options{
		Workers: given(f.set, "workers", f.workers), MilliCPU: f.cpu.MilliValue(), Memory: f.memory.Value(),
		Simulated: given(f.set, "simulated", f.simulated), OpenShift: given(f.set, "openshift", f.openShift),
		TimeScale:     given(f.set, "time-scale", timescale.Scale(f.timeScale)),
		SimulatedOnly: given(f.set, "simulated-only", f.simulatedOnly), InsecureRegistries: f.pulls.insecure,
	}
	if f.set.Changed("nodes") {
		o.Workers = new(f.nodes - 1)
	}
	if f.workers < 0 {
		return o, errors.New("--workers cannot be negative")
	}
	if err := checkTimeScale(f.timeScale); err != nil {
		return o, err
	}
	if o.Offline, o.RegistryMirrors, err = f.pulls.parse(f.set); err != nil {
		return o, err
	}
	if f.set.Changed("config") {
		o.Config, err = f.readConfig(a)
	}
	return o, err
}

func checkTimeScale(scale float64) error {
	if inRange := scale >= 1 && scale <= timescale.Most; !inRange {
		return fmt.Errorf("--time-scale is from 1 to %d, not %v", timescale.Most, scale)
	}
	return nil
}

// readConfig also takes the cluster's name from the file, unless --name is given.
func (f *upFlags) readConfig(a *app) (config *kindconfig.Config, err error) {
	if f.config != "-" {
		config, err = kindconfig.Read(f.config)
	} else if text, readErr := textfile.ReadFrom(a.In); readErr != nil {
		err = fmt.Errorf("read the cluster config: standard input: %w", readErr)
	} else {
		config, err = kindconfig.Parse("standard input", text)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range config.Warnings {
		a.progress.Warn("%s", warning)
	}
	if config.Name != "" && !f.set.Changed("name") {
		a.name = config.Name
	}
	return config, nil
}

// given returns a flag's value only if the user gave it.
func given[T any](flags *pflag.FlagSet, name string, value T) *T {
	if !flags.Changed(name) {
		return nil
	}
	return &value
}
