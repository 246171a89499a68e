//go:build unix

package kubeconfig

import (
	"os"
	"syscall"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
)

func TestRootLeavesTheFileItsOwners(t *testing.T) {
	testenv.NeedRoot(t)
	path := fileWith(t, users)
	check(t, os.Chown(path, 1234, 5678))
	check(t, Add(path, entry))
	check(t, Remove(path, entry.Name))
	info, err := os.Stat(path)
	check(t, err)
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 1234 || owner.Gid != 5678 {
		t.Errorf("the file belongs to %d:%d", owner.Uid, owner.Gid)
	}
}
