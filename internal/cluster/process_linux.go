package cluster

import (
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/linux/rootless"
)

// startSupervisor leaves a supervisor running that is tied neither to this process nor to its terminal.
func (c Cluster) startSupervisor(api *net.TCPListener) error {
	facts, err := machine.Prepare(c.Dir.Home())
	if err != nil {
		return err
	}
	if err := installProgram(c.Dir); err != nil {
		return fmt.Errorf("copy the program into %s: %w", c.Dir, err)
	}
	logFile, err := supervisor.OpenLog(c.Dir.Log(spec.Supervisor))
	if err != nil {
		return err
	}
	defer logFile.Close()
	listener, err := api.File()
	if err != nil {
		return err
	}
	defer listener.Close()
	gate, err := supervisor.NewGate()
	if err != nil {
		return err
	}
	defer gate.Close()
	cmd := exec.Command(c.Dir.EarlyProgram(), spec.PartCommand, spec.Supervisor, string(c.Dir))
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", logFile, logFile
	cmd.ExtraFiles = []*os.File{listener, gate.Child}
	cmd.SysProcAttr = detached()
	if err := rootless.Start(cmd, facts.Used); err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	go func() { _ = cmd.Wait() }() // reaps it, should this process outlive it
	if err := gate.Wait(); err != nil {
		return fmt.Errorf("start the supervisor: %w%s", err, lastLines(logFile.Name()))
	}
	group, err := supervisor.Cgroup(c.Dir)
	if err != nil {
		return err
	}
	for _, finding := range facts.Warnings(group) {
		c.Progress.Warn("%s", finding)
	}
	return nil
}

// clearAway removes what a supervisor that was killed leaves on the machine.
func (c Cluster) clearAway() error { return supervisor.RemoveCgroup(c.Dir) }
