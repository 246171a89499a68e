package keeper

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/exeseal"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/runtime/container/initproc"
)

// startPause starts PID 1 of a new PID namespace, inside a sandbox's other namespaces.
func (k *keeper) startPause(p *process, namespaces []string) error {
	// The pod can see this process, so it must not run from a file that could be written.
	program, err := exeseal.CloneSelfExe(k.layout.Live(p.state.ID))
	if err != nil {
		return err
	}
	defer program.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/fd/3", Args: []string{initproc.PauseName}, Env: []string{"GOMAXPROCS=1"},
		ExtraFiles:  []*os.File{program},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setsid: true},
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	defer stderr.Close()
	err = netns.OnSpareThread(func() error {
		for _, kind := range namespaces {
			if err := join(k.layout.Namespace(p.state.ID, kind)); err != nil {
				return err
			}
		}
		return cmd.Start()
	})
	if err != nil {
		return fmt.Errorf("start the pause process: %w", err)
	}
	if complaint, err := io.ReadAll(stderr); len(complaint) > 0 || err != nil {
		return errors.Join(fmt.Errorf("start the pause process: %s", complaint), err, cmd.Process.Kill())
	}
	p.state.PID = cmd.Process.Pid
	p.signal = func(signal syscall.Signal) error {
		if err := cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		return nil
	}
	return nil
}

func join(path string) error {
	ns, err := os.Open(path)
	if err != nil {
		return err
	}
	defer ns.Close()
	return unix.Setns(int(ns.Fd()), 0)
}
