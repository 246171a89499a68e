package cluster

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// detached is how to start a process that outlives this one and its console.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}

// signalProcess ends the process at once, since Windows has no signals. Every
// acknowledged write is on disk already. It waits until the process's files can be removed.
func signalProcess(pid int, _ syscall.Signal) error {
	process, err := os.FindProcess(pid)
	if errors.Is(err, windows.ERROR_INVALID_PARAMETER) {
		return nil // it has just ended
	} else if err != nil {
		return err
	}
	if err := process.Kill(); err != nil {
		return errors.Join(err, process.Release())
	}
	_, err = process.Wait()
	return err
}
