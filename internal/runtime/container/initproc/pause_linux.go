package initproc

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// pauseUser is the user and group of upstream's pause image.
const pauseUser = 65535

// pause is PID 1 of a pod that shares its processes. The pod can see it, so it
// gives up the node's files and root's rights, and then closes its standard
// error to say so. It ignores every signal, which for SIGCHLD has the kernel
// reap the pod's orphans.
func pause() error {
	signal.Ignore()
	_ = os.WriteFile("/proc/self/comm", []byte("pause"), 0) // only ps would show the difference
	// In a user namespace with one id there is no other user to become, and no leaving a group.
	user, group := int(min(pauseUser, rootless.Users.Highest())), int(min(pauseUser, rootless.Groups.Highest()))
	if err := enterEmptyRoot(); err != nil {
		return fmt.Errorf("leave the node's files: %w", err)
	}
	for _, drop := range []func() error{
		func() error {
			if group == 0 {
				return nil
			}
			return syscall.Setgroups(nil)
		},
		func() error { return syscall.Setgid(group) },
		func() error { return syscall.Setuid(user) },
		func() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) },
		os.Stderr.Close,
	} {
		if err := drop(); err != nil {
			return fmt.Errorf("give up root's rights: %w", err)
		}
	}
	for {
		_ = unix.Pause() // it only returns to say that it was interrupted
	}
}

// enterEmptyRoot uses a mount that is attached nowhere, so that /proc/1/root/.. leads nowhere.
func enterEmptyRoot() error {
	fs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	if err := unix.FsconfigCreate(fs); err != nil {
		return err
	}
	root, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return err
	}
	if err := unix.Fchdir(root); err != nil {
		return err
	}
	return unix.Chroot(".")
}
