package rootless

import (
	"fmt"
	"math"
	"sync"

	files "github.com/moby/sys/user"
	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

// Inside says that this process is in a user namespace, whoever made it.
func Inside() bool { return userns.RunningInUserNS() }

// Mapped is the user or group ids that exist for this process.
type Mapped struct {
	kind string
	ids  func() []files.IDMap
}

// Users and Groups are this process's.
var (
	Users  = mapped("user", files.CurrentProcessUIDMap)
	Groups = mapped("group", files.CurrentProcessGIDMap)
)

func mapped(kind string, read func() ([]files.IDMap, error)) Mapped {
	return Mapped{kind, sync.OnceValue(func() []files.IDMap {
		ids, err := read()
		if err != nil { // a kernel without user namespaces
			return []files.IDMap{{Count: math.MaxUint32}}
		}
		return ids
	})}
}

// Highest is the last id of the run that begins at 0.
func (m Mapped) Highest() int64 {
	var next int64
	for _, run := range m.ids() {
		if run.ID == next {
			next += run.Count
		}
	}
	return max(next-1, 0)
}

// Check says why no process or file can have an id, and what to do about it.
func (m Mapped) Check(id int64) error {
	for _, run := range m.ids() {
		if run.ID <= id && id < run.ID+run.Count {
			return nil
		}
	}
	if m.Highest() == 0 {
		return fmt.Errorf("there is no %s %d: the cluster runs without root and without subordinate ids, so it has only %[1]s 0; for the remedy run: coracle doctor", m.kind, id)
	}
	return fmt.Errorf("there is no %s %d: the cluster runs without root, and its subordinate ids end at %d; choose a lower id, or grant more in /etc/subuid and /etc/subgid", m.kind, id, m.Highest())
}

// TimeFlags are the access-time flags of the mount at path. In a user namespace
// the kernel refuses a new proc or sysfs whose flags differ from the machine's.
func TimeFlags(path string) int {
	var fs unix.Statfs_t
	if !Inside() || unix.Statfs(path, &fs) != nil {
		return 0
	}
	flags := 0
	if fs.Flags&unix.ST_NODIRATIME != 0 {
		flags = unix.MS_NODIRATIME
	}
	switch {
	case fs.Flags&unix.ST_NOATIME != 0:
		flags |= unix.MS_NOATIME
	case fs.Flags&unix.ST_RELATIME == 0:
		flags |= unix.MS_STRICTATIME
	}
	return flags
}
