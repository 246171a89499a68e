package container

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/runtime/launch"
)

// children are the commands that this process runs in containers.
//
// When a container ends just as libcontainer enters it, the library leaves a
// child of ours inside, whose ID it never learns. A PID namespace cannot end
// while it holds a zombie, so the container would never finish stopping.
type children struct {
	// starting is held for reading while the library has children whose IDs we do not know.
	starting sync.RWMutex
	known    sync.Map
}

// start calls spawn. The caller passes the child to forget once it has reaped it.
func (c *children) start(spawn func() (*launch.Child, error)) (*launch.Child, error) {
	c.starting.RLock()
	child, err := spawn()
	if err == nil {
		c.known.Store(child.PID, true)
	}
	c.starting.RUnlock()
	if err != nil && strings.Contains(err.Error(), "setns process") {
		c.reapStrays()
	}
	return child, err
}

func (c *children) forget(child *launch.Child) { c.known.Delete(child.PID) }

func (c *children) reapStrays() {
	c.starting.Lock()
	defer c.starting.Unlock()
	// The library names the stages of its helper runc:[1:CHILD] and runc:[2:INIT].
	stray := regexp.MustCompile(fmt.Sprintf(`^(\d+) \(runc:\[\d:\w+\]\) \S %d `, os.Getpid()))
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		stat, _ := os.ReadFile(file) // a process that has gone is no stray
		match := stray.FindSubmatch(stat)
		if match == nil {
			continue
		}
		pid, _ := strconv.Atoi(string(match[1]))
		if _, known := c.known.Load(pid); !known && unix.Kill(pid, unix.SIGKILL) == nil {
			_, _ = unix.Wait4(pid, nil, 0, nil) // only its going matters
		}
	}
}
