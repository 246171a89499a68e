// Package launch starts a process in a container, and says where a node's
// containers lie on disk. The keeper uses it for a container's main process,
// and the agent for commands run beside it.
package launch

import (
	"path/filepath"

	"github.com/coracle/coracle/internal/cluster/spec"
)

// Layout names the runtime's files on one node.
type Layout struct{ Node spec.NodeDir }

// Socket is where the keeper listens.
func (l Layout) Socket() string { return filepath.Join(l.Node.Run(), "keeper.sock") }

// Libcontainer is libcontainer's own state.
func (l Layout) Libcontainer() string { return filepath.Join(l.Node.Run(), "libcontainer") }

// Kept is the directory of a sandbox or container that outlives the node's
// namespaces. The directory of the empty ID holds all others.
func (l Layout) Kept(id string) string { return filepath.Join(l.Node.Runtime(), id) }

// Live is the directory of a sandbox or container that is in memory, and ends
// with the node's namespaces. The directory of the empty ID holds all others.
func (l Layout) Live(id string) string { return filepath.Join(l.Node.Run(), "runtime", id) }

// Namespace is the file that pins a sandbox's "net", "ipc" or "uts" namespace.
func (l Layout) Namespace(sandboxID, kind string) string {
	return filepath.Join(l.Live(sandboxID), kind)
}

// Rootfs is where a container's root is mounted.
func (l Layout) Rootfs(id string) string { return filepath.Join(l.Live(id), "rootfs") }

// Filter is a container's compiled seccomp filter.
func (l Layout) Filter(id string) string { return filepath.Join(l.Live(id), "seccomp") }

// spec holds the environment, and so secrets, which must stay off the disk.
func (l Layout) spec(id string) string { return filepath.Join(l.Live(id), "spec") }
