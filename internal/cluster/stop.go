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
	switch err := endClaimant(c.Dir.Claim(), 20*time.Second, syscall.SIGTERM, syscall.SIGKILL); {
	case errors.Is(err, errDoesNotEnd):
		return fmt.Errorf("the supervisor of cluster %q does not end; see %s", c.Dir.Name(), c.Dir.Log(spec.Supervisor))
	case err != nil:
		return fmt.Errorf("stop cluster %q: %w", c.Dir.Name(), err)
	}
	return c.clearAway()
}

var errDoesNotEnd = errors.New("it does not end")

// endClaimant sends each signal in turn until the process has ended.
func endClaimant(claim string, patience time.Duration, signals ...syscall.Signal) error {
	for _, signal := range signals {
		if ended, err := signalClaimant(claim, signal, patience); ended || err != nil {
			return err
		}
	}
	return errDoesNotEnd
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
