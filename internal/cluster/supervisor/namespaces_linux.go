package supervisor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// namespaces are those of one node.
type namespaces struct {
	all []*os.File
	net *os.File
}

func openNamespaces(pid int) (*namespaces, error) {
	spaces := &namespaces{}
	for _, kind := range []string{"net", "uts", "ipc", "pid", "mnt"} {
		file, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		if err != nil {
			spaces.close()
			return nil, fmt.Errorf("open the node's namespaces: %w", err)
		}
		spaces.all = append(spaces.all, file)
	}
	spaces.net = spaces.all[0]
	return spaces, nil
}

// enter moves the calling thread, which must be a spare one.
func (s *namespaces) enter() error {
	// A thread cannot change its mount namespace while it shares its root with others.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("part a thread from its root directory: %w", err)
	}
	for _, file := range s.all {
		if err := join(file); err != nil {
			return err
		}
	}
	return nil
}

func (s *namespaces) close() {
	for _, file := range s.all {
		_ = file.Close()
	}
}

func join(namespace *os.File) error {
	if err := unix.Setns(int(namespace.Fd()), 0); err != nil {
		return fmt.Errorf("enter namespace %s: %w", namespace.Name(), err)
	}
	return nil
}
