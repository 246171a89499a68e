//go:build unix

package kubeconfig

import (
	"os"
	"syscall"
)

// keepingOwner gives a file that root replaces back to its owner, whom sudo would otherwise lock out of it.
func keepingOwner(path string, replace func() error) error {
	old, missing := os.Stat(path)
	if err := replace(); err != nil || missing != nil || os.Geteuid() != 0 {
		return err
	}
	owner := old.Sys().(*syscall.Stat_t)
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
