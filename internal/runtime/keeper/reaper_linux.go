package keeper

import (
	"context"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// reaper waits for every child: the containers, and the orphans that PID 1 inherits.
//
// While it starts a container, libcontainer waits for children of its own whose
// IDs we do not know. So during a start only known children are reaped.
type reaper struct {
	wake chan os.Signal

	mu       sync.Mutex
	starting int
	known    map[int]chan<- unix.WaitStatus
}

func newReaper() *reaper {
	r := &reaper{wake: make(chan os.Signal, 1), known: map[int]chan<- unix.WaitStatus{}}
	signal.Notify(r.wake, unix.SIGCHLD)
	return r
}

func (r *reaper) run(ctx context.Context) {
	defer signal.Stop(r.wake)
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
			r.reap()
		}
	}
}

// adopt calls start, which returns a child's ID or 0. The channel gets the child's end.
func (r *reaper) adopt(start func() int) <-chan unix.WaitStatus {
	r.mu.Lock()
	r.starting++
	r.mu.Unlock()

	pid, ended := start(), make(chan unix.WaitStatus, 1)

	r.mu.Lock()
	r.starting--
	if pid != 0 {
		r.known[pid] = ended
	}
	r.mu.Unlock()
	select {
	case r.wake <- unix.SIGCHLD:
	default:
	}
	return ended
}

func (r *reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.starting > 0 {
		for pid := range r.known {
			r.reapOne(pid)
		}
		return
	}
	for r.reapOne(-1) {
	}
}

func (r *reaper) reapOne(pid int) bool {
	var status unix.WaitStatus
	pid, err := unix.Wait4(pid, &status, unix.WNOHANG, nil)
	if err != nil || pid <= 0 {
		return false
	}
	if ended, ok := r.known[pid]; ok {
		delete(r.known, pid)
		ended <- status
	}
	return true
}
