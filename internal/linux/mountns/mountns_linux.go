// Package mountns finds processes by their mount namespace. Each container has
// its own, so that tells whose a process is where no cgroup does.
package mountns

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ID names a mount namespace for as long as that exists.
type ID string

// Of is the namespace of a process. It is empty for one that has ended.
func Of(pid int) ID {
	link, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil { // the first thread can end before the others
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/ns/mnt", pid)) // the pattern is valid
		for i := 0; i < len(threads) && err != nil; i++ {
			link, err = os.Readlink(threads[i])
		}
	}
	return ID(link)
}

// Census lists the live processes of the caller's PID namespace.
func Census() (map[ID][]int, error) {
	entries, err := os.ReadDir("/proc")
	members := map[ID][]int{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if id := Of(pid); id != "" {
				members[id] = append(members[id], pid)
			}
		}
	}
	return members, err
}

// Held is a namespace that is kept in being, so that its ID goes to no other.
type Held struct {
	file *os.File
}

// Hold holds the namespace of a process.
func Hold(pid int) (*Held, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return nil, err
	}
	return &Held{file}, nil
}

// End kills every process in the namespace, and lets go of it.
func (h *Held) End() error {
	defer h.file.Close()
	link, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", h.file.Fd()))
	if err != nil {
		return err
	}
	for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(time.Millisecond + time.Since(began)/4) {
		members, err := Census()
		if err != nil || len(members[ID(link)]) == 0 {
			return err
		}
		for _, pid := range members[ID(link)] {
			kill(pid, ID(link))
		}
	}
	return errors.New("some of its processes outlast being killed")
}

// kill looks again once it has a handle on the process, whose ID may have gone to another.
func kill(pid int, in ID) {
	if process, err := os.FindProcess(pid); err == nil {
		if Of(pid) == in {
			_ = process.Signal(unix.SIGKILL) // the next census tells
		}
		_ = process.Release()
	}
}
