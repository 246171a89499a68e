package keeper

import (
	"log/slog"
	"syscall"
	"time"

	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"
)

// startErrorCode is the exit code that containerd gives a container that could not start.
const startErrorCode = 128

// process is a child that the agent knows by ID. It does not change once it runs.
type process struct {
	state  State
	signal func(syscall.Signal) error
	// release frees what the process held, once it has ended, and completes its last state.
	release func(*State)
	// console is nil for a pause process.
	console *console
}

// start runs begin, which starts a child and fills in the process. If it fails,
// it leaves no child running.
func (k *keeper) start(id string, turn uint64, begin func(*process) error) State {
	k.starts.RLock()
	defer k.starts.RUnlock()
	if turn < k.agentSince { // the new agent was told that this does not run, and clears it away
		return State{ID: id, StartError: "the agent that asked for it has been replaced"}
	}
	k.slots <- struct{}{}
	defer func() { <-k.slots }()

	p := &process{state: State{ID: id}, release: func(*State) {}}
	var err error
	ended := k.reaper.adopt(func() int {
		if err = begin(p); err != nil {
			return 0
		}
		return p.state.PID
	})
	if err != nil {
		state := State{ID: id, FinishedAt: time.Now().UnixNano(), ExitCode: startErrorCode, StartError: err.Error()}
		p.release(&state)
		k.finish(state)
		return state
	}
	p.state.StartedAt = time.Now().UnixNano()
	k.record(p.state)
	k.mu.Lock()
	k.running[id] = p
	k.mu.Unlock()
	go k.await(p, ended)
	return p.state
}

func (k *keeper) await(p *process, ended <-chan unix.WaitStatus) {
	state := p.state
	state.ExitCode = int32(utils.ExitStatus(<-ended))
	state.FinishedAt = time.Now().UnixNano()
	p.release(&state)
	k.finish(state)
}

// finish puts a last state on disk before anyone can see that the process is gone.
func (k *keeper) finish(state State) {
	k.record(state)
	k.mu.Lock()
	delete(k.running, state.ID)
	watcher := k.watcher
	k.mu.Unlock()
	if watcher != nil {
		_ = watcher.send(state) // the next agent reads the record
	}
}

func (k *keeper) record(state State) {
	if err := Record(k.layout, state); err != nil {
		slog.Error("Record a process's state", "id", state.ID, "err", err)
	}
}
