package cluster

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// checkMachine names what real containers need and this machine lacks.
func checkMachine() error {
	if os.Geteuid() != 0 {
		return errors.New("real containers need root; run the command with sudo")
	}
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil {
		return fmt.Errorf("read this process's capabilities: %w", err)
	}
	var missing []string
	for _, need := range []struct {
		name string
		bit  uint
	}{{"CAP_SYS_ADMIN", unix.CAP_SYS_ADMIN}, {"CAP_NET_ADMIN", unix.CAP_NET_ADMIN}, {"CAP_SYS_CHROOT", unix.CAP_SYS_CHROOT}, {"CAP_MKNOD", unix.CAP_MKNOD}} {
		if held[0].Effective&(1<<need.bit) == 0 {
			missing = append(missing, need.name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("real containers need %s, which this process lacks; in a container, run that privileged", strings.Join(missing, " and "))
	}
	// Opening the file system type loads its module, which reading /proc/filesystems would not.
	overlay, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("real containers need overlayfs and Linux 5.2 or later: %w; try: modprobe overlay", err)
	}
	return unix.Close(overlay)
}
