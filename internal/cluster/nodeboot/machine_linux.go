package nodeboot

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
)

// FurnishMachine is Furnish for a joined machine. It keeps the machine's
// hostname, and puts the trees that the node's own will hide where its aliases say.
func FurnishMachine(dir spec.NodeDir, group cgroup.Group) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	trees := map[string]int{}
	for path, alias := range dir.MachineAliases() {
		tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
		if err != nil {
			return fmt.Errorf("bind the machine's %s: %w", path, err)
		}
		defer func() { _ = unix.Close(tree) }()
		trees[alias] = tree
	}
	if err := Furnish(dir, spec.Node{Name: hostname}, group); err != nil {
		return err
	}
	for alias, tree := range trees {
		if err := os.MkdirAll(alias, 0o755); err != nil {
			return err
		}
		if err := unix.MoveMount(tree, "", unix.AT_FDCWD, alias, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("mount %s: %w", alias, err)
		}
		// It was bound while the node's mounts still went back to the machine.
		if err := mount("", alias, "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
			return err
		}
	}
	return nil
}
