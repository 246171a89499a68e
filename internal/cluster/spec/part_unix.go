//go:build unix

package spec

import (
	"fmt"
	"os"
	"syscall"
)

// ShutdownSignal asks an agent to stop its pods and end. SIGTERM leaves them running.
const ShutdownSignal = syscall.SIGUSR1

// Inherited returns the nth file, from 0, that a part was handed. The part's own children do not get it.
func Inherited(n int) *os.File {
	fd := 3 + n
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), fmt.Sprintf("inherited descriptor %d", fd))
}
