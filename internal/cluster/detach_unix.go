//go:build unix

package cluster

import (
	"errors"
	"syscall"
)

// detached is how to start a process that outlives this one and its terminal.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// signalProcess takes a process that has just ended for a success.
func signalProcess(pid int, signal syscall.Signal) error {
	if err := syscall.Kill(pid, signal); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}
