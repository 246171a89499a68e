// Package platform says what this build of the program can do.
package platform

import (
	"errors"
	"fmt"
	"runtime"
)

const simulate = "Or simulate the nodes, which works here: coracle up --simulated-only"

// NoContainers says why this build cannot run real containers, and what to do
// about it. It is nil in a build that can.
func NoContainers() error { return noContainers(runtime.GOOS, Cgo) }

func noContainers(system string, cgo bool) error {
	const inside = "real containers need Linux, and this is %s\nRun Coracle's Linux build in a VM: %s\n" + simulate
	switch {
	case system == "darwin":
		return fmt.Errorf(inside, "macOS", "with Lima, `brew install lima`, `limactl start` and then `lima`")
	case system == "windows":
		return fmt.Errorf(inside, "Windows", "with WSL 2, `wsl --install` and then `wsl`")
	case system != "linux":
		return fmt.Errorf(inside, system, "any with Linux 5.2 or later")
	case !cgo:
		return errors.New("real containers need cgo, and this program was built without it\n" +
			"Use a release archive for Linux, here or in a Linux VM, or build it with a C compiler and CGO_ENABLED=1\n" + simulate)
	}
	return nil
}
