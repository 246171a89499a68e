package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// RunAsRoot is the body of TestMain in a package whose tests are content with the root of a user
// namespace. For an ordinary user who can have none with subordinate ids, NeedRoot skips them.
func RunAsRoot(m *testing.M) int {
	ids := rootless.Granted()
	if ids.Root() || ids.Single() {
		return m.Run()
	}
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	// AppArmor can allow a namespace and refuse every mount in it, which a start with Unshareflags shows.
	trial := exec.Command("/bin/sh", "-c", ":")
	trial.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if rootless.Run(trial, ids.Alone()) != nil || rootless.Start(tests, ids) != nil {
		return m.Run()
	}
	if tests.Wait() != nil { // it has said why
		return 1
	}
	return 0
}
