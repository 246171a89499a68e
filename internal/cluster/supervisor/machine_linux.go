package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
)

// machine is a joined machine's two processes. The keeper is not tied to the
// process that started it, so containers outlive that; the agent is.
type machine struct {
	dir    spec.Dir
	node   string
	agent  *process
	output *os.File
}

// RunMachine keeps a joined machine's agent and keeper running until ctx ends, and
// leaves the keeper and its containers behind. If shutdown ends first, the agent
// stops the pods. The agent writes to output.
func RunMachine(ctx, shutdown context.Context, dir spec.Dir, node string, output *os.File) error {
	m := &machine{dir: dir, node: node, agent: newProcess(dir, spec.MachineAgent, node), output: output}
	if _, err := m.keeper(); err != nil {
		return err
	}
	work, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(shutdown, end)()
	m.agent.keep(work, func() error {
		return m.runAgent(work, func() os.Signal {
			if shutdown.Err() != nil {
				return spec.ShutdownSignal
			}
			return syscall.SIGTERM
		})
	})
	return nil
}

// runAgent also returns when the keeper dies, which takes the agent along.
func (m *machine) runAgent(ctx context.Context, stop func() os.Signal) error {
	pid, err := m.keeper()
	if err != nil {
		return err
	}
	spaces, err := openNamespaces(pid)
	if err != nil {
		return err
	}
	defer spaces.close()
	group, err := Cgroup(m.dir)
	if err != nil {
		return err
	}
	// A parent-death signal cannot be asked for across PID namespaces. The agent ends when this pipe does.
	lifeline, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	defer held.Close()
	return m.agent.run(ctx, launch{
		files: []*os.File{lifeline}, output: m.output, attr: syscall.SysProcAttr{Setsid: true},
		enter: spaces.enter, started: group.Child("system").Add, stop: stop, patience: shutdownPatience,
	})
}

// keeper returns the process id of the keeper, which it starts if none runs.
func (m *machine) keeper() (pid int, err error) {
	pid, running, err := filelock.Claimant(m.dir.KeeperClaim())
	switch {
	case err != nil:
		return 0, err
	case running && pid <= 0:
		return 0, errors.New("the node's keeper was started in another PID namespace, such as another container; run the command there")
	case running:
		return pid, nil
	}
	if pid, err = m.startKeeper(); err != nil {
		return 0, fmt.Errorf("start the node's keeper: %w", err)
	}
	return pid, nil
}

func (m *machine) startKeeper() (pid int, err error) {
	group, err := createCgroup(m.dir)
	if err != nil {
		return 0, err
	}
	system := group.Child("system")
	if err := system.Create(); err != nil {
		return 0, err
	}
	if err := TrimLogs(m.dir); err != nil {
		return 0, err
	}
	logFile, err := OpenLog(m.dir.Log(spec.Keeper))
	if err != nil {
		return 0, err
	}
	defer logFile.Close()
	gate, err := NewGate()
	if err != nil {
		return 0, err
	}
	defer gate.Close()
	cmd := exec.Command(m.dir.EarlyProgram(), spec.PartCommand, spec.MachineKeeper, string(m.dir), m.node)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = "/", logFile, logFile, []*os.File{gate.Child}
	// These are a local node's namespaces, but for the network.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() { _ = cmd.Wait() }() // reaps it, should this process outlive it
	if err := errors.Join(system.Add(cmd.Process.Pid), gate.Wait()); err != nil {
		_ = cmd.Process.Kill() // it may have ended by itself
		return 0, err
	}
	return cmd.Process.Pid, nil
}
