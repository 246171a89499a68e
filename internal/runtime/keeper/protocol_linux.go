package keeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/coracle/coracle/internal/runtime/launch"
)

// A connection carries JSON values: one request, its response, and after those
// of opWatch each State that ends, and of opAttach frames both ways.
type op string

const (
	opWatch     op = "watch"
	opStart     op = "start"
	opPause     op = "pause"
	opSignal    op = "signal"
	opAttach    op = "attach"
	opLogLimits op = "log-limits"
)

type request struct {
	Op     op
	ID     string
	Signal syscall.Signal `json:",omitzero"`
	// Namespaces are the kinds of pinned namespace that a pause process joins.
	Namespaces []string  `json:",omitzero"`
	Log        LogLimits `json:",omitzero"`
}

type response struct {
	Error   string  `json:",omitzero"`
	State   State   `json:",omitzero"`
	Running []State `json:",omitzero"`
}

// frame is output, input, the end of input, or a terminal's new size.
type frame struct {
	Data          []byte `json:",omitzero"`
	Stderr        bool   `json:",omitzero"`
	End           bool   `json:",omitzero"`
	Width, Height uint16 `json:",omitzero"`
}

// State is what became of a container's main process, or a sandbox's pause process.
type State struct {
	ID  string
	PID int
	// StartedAt and FinishedAt are Unix times in nanoseconds, or zero.
	StartedAt, FinishedAt int64
	ExitCode              int32
	OOMKilled             bool `json:",omitzero"`
	// StartError says why the process never ran.
	StartError string `json:",omitzero"`
	// Lost means that the node went down under the process.
	Lost bool `json:",omitzero"`
}

func statePath(layout launch.Layout, id string) string {
	return filepath.Join(layout.Kept(id), "state")
}

// Record adds a state to its history on disk. Each begins a line, so one that
// a power cut tore does not spoil the next.
func Record(layout launch.Layout, state State) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(statePath(layout, state.ID), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append([]byte{'\n'}, data...))
	return errors.Join(err, file.Close())
}

// Recorded returns the last whole state on disk. It is zero if the process never started.
func Recorded(layout launch.Layout, id string) (last State, err error) {
	data, err := os.ReadFile(statePath(layout, id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return State{}, err
	}
	for line := range bytes.Lines(data) {
		var state State
		if json.Unmarshal(line, &state) == nil {
			last = state
		}
	}
	return last, nil
}
