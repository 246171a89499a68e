package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/platform"
)

// checkContainers says why a cluster's nodes cannot run on this platform, unless they can.
func checkContainers(described *spec.Cluster) error {
	if described.SimulatedOnly {
		return nil
	}
	return platform.NoContainers()
}

// settleSimulation makes a request for simulated nodes and no real worker into
// one for simulated nodes only, where not even the control plane's node could be real.
func (c Cluster) settleSimulation(ctx context.Context, o *Options) {
	wantsNoWorker := valueOr(o.Simulated, 0) > 0 && valueOr(o.Workers, 0) == 0 && o.Config == nil
	if wantsNoWorker && o.SimulatedOnly == nil && machine.Check(ctx, c.Dir.Home()) != nil {
		c.Progress.Note("Every node is simulated, since real containers cannot run here; --simulated-only=false says why")
		o.SimulatedOnly, o.Workers = new(true), new(0)
	}
}

// warnOfUnsimulated names the settings that only real nodes act on.
func (c Cluster) warnOfUnsimulated(described *spec.Cluster) {
	if !described.SimulatedOnly {
		return
	}
	if len(described.InsecureRegistries)+len(described.RegistryMirrors) > 0 {
		c.Progress.Warn("--insecure-registry and --registry-mirror have no effect: simulated nodes pull no images")
	}
	for _, node := range described.Nodes {
		if len(node.Mounts)+len(node.Ports) > 0 {
			c.Progress.Warn("extraMounts and extraPortMappings have no effect on %s, which is simulated", node.Name)
		}
	}
}

// launch starts the process that the cluster hangs from.
func (c Cluster) launch(ctx context.Context, described *spec.Cluster, api *net.TCPListener) error {
	if !described.SimulatedOnly {
		return c.startSupervisor(api)
	}
	c.warnOfUnsimulated(described)
	// Not every system can hand a listener on, so the process opens the port again.
	if err := api.Close(); err != nil {
		return err
	}
	if err := c.startStandalone(ctx); err != nil {
		return fmt.Errorf("start the cluster's process: %w%s", err, lastLines(c.Dir.Log(spec.Supervisor)))
	}
	return nil
}

// startStandalone returns once the process answers on its control socket. It
// starts no others, so it needs no copy of the program.
func (c Cluster) startStandalone(ctx context.Context) error {
	patience, err := readyPatience()
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	logFile, err := supervisor.OpenLog(c.Dir.Log(spec.Supervisor))
	if err != nil {
		return err
	}
	defer logFile.Close()
	cmd := exec.Command(program, spec.PartCommand, spec.Standalone, string(c.Dir))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = string(c.Dir.Home()), logFile, logFile, detached()
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if _, err := control.Ask(ctx, c.Dir, control.Request{Action: control.Look}); err == nil {
			return nil
		}
		select {
		case err := <-ended:
			return errors.Join(errors.New("it ended while starting"), err)
		case <-ctx.Done():
			_ = cmd.Process.Kill() // it may not hold the claim yet, by which stop would find it
			<-ended
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}
