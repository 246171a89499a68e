package cluster

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
)

// stop ends the supervisor, and with it every other process.
func (c Cluster) stop() error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		ended, err := signalClaimant(c.Dir.Claim(), signal, 20*time.Second)
		if err != nil {
			return fmt.Errorf("stop cluster %q: %w", c.Dir.Name(), err)
		}
		if ended {
			return c.clearAway()
		}
	}
	return fmt.Errorf("the supervisor of cluster %q does not end; see %s", c.Dir.Name(), c.Dir.Log(spec.Supervisor))
}

// signalClaimant learns the process id from the kernel's lock table, so it cannot be a stale one.
func signalClaimant(claim string, signal syscall.Signal, patience time.Duration) (ended bool, err error) {
	pid, claimed, err := filelock.Claimant(claim)
	if err != nil || !claimed {
		return true, err
	}
	if pid <= 0 {
		return false, errors.New("it was started in another PID namespace, such as another container; run the command there")
	}
	if err := signalProcess(pid, signal); err != nil {
		return false, fmt.Errorf("signal process %d: %w", pid, err)
	}
	for deadline := time.Now().Add(patience); claimed && err == nil && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
		_, claimed, err = filelock.Claimant(claim)
	}
	return !claimed, err
}
