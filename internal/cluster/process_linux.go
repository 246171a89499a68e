package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/filelock"
)

// startSupervisor leaves a supervisor running that is tied neither to this process nor to its terminal.
func (c Cluster) startSupervisor(api *net.TCPListener) error {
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
	cmd := exec.Command(c.Dir.Program(), spec.PartCommand, spec.Supervisor, string(c.Dir))
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", logFile, logFile
	cmd.ExtraFiles = []*os.File{listener, gate.Child}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); errors.Is(err, syscall.EACCES) {
		return fmt.Errorf("start the supervisor: %w; set CORACLE_HOME to a file system that is not mounted noexec", err)
	} else if err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	go func() { _ = cmd.Wait() }() // reaps it, should this process outlive it
	if err := gate.Wait(); err != nil {
		return fmt.Errorf("start the supervisor: %w%s", err, lastLines(logFile.Name()))
	}
	return nil
}

// stop ends the supervisor, and with it every other process.
func (c Cluster) stop() error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		ended, err := c.signalSupervisor(signal, 20*time.Second)
		if err != nil {
			return fmt.Errorf("stop cluster %q: %w", c.Dir.Name(), err)
		}
		if ended {
			return supervisor.RemoveCgroup(c.Dir)
		}
	}
	return fmt.Errorf("the supervisor of cluster %q does not end; see %s", c.Dir.Name(), c.Dir.Log(spec.Supervisor))
}

// signalSupervisor learns the process id from the kernel's lock table, so it cannot be a stale one.
func (c Cluster) signalSupervisor(signal syscall.Signal, patience time.Duration) (ended bool, err error) {
	pid, claimed, err := filelock.Claimant(c.Dir.Claim())
	if err != nil || !claimed {
		return true, err
	}
	if pid <= 0 {
		return false, errors.New("it was started in another PID namespace, such as another container; run the command there")
	}
	if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return false, fmt.Errorf("signal its supervisor: %w", err)
	}
	for deadline := time.Now().Add(patience); claimed && err == nil && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
		_, claimed, err = filelock.Claimant(c.Dir.Claim())
	}
	return !claimed, err
}
