// Package control is how commands talk to a running cluster's supervisor: one
// JSON request and one reply on a socket that only the cluster's owner can reach.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/limit"
	"github.com/coracle/coracle/internal/linux/unixsock"
)

const (
	maxCallers = 256
	maxRequest = 4096 // bytes
)

// Action is what a request asks for.
type Action string

const (
	// Look changes nothing.
	Look Action = "look"
	// Reload starts the nodes that the stored description has gained, and removes those it has lost.
	Reload Action = "reload"
	// Revive starts whatever is not running, and heals every partition.
	Revive Action = "revive"

	// Stop shuts a node down cleanly.
	Stop Action = "stop"
	// Start switches a node on.
	Start Action = "start"
	// Kill cuts a node's power.
	Kill Action = "kill"
	// Partition pulls a node's cable.
	Partition Action = "partition"
	// Heal plugs it back in.
	Heal Action = "heal"
)

// Request is one order to the supervisor.
type Request struct {
	Action Action `json:"action"`
	Node   string `json:"node,omitempty"`
}

// State is what the supervisor sees once it has carried a request out.
type State struct {
	Parts []Part `json:"parts"`
	Nodes []Node `json:"nodes"`
}

// Part is one of the cluster's processes.
type Part struct {
	Name string `json:"name"`
	Node string `json:"node,omitempty"`
	// PID is 0 while the part is not running.
	PID int `json:"pid"`
	// Started is when it was last started.
	Started time.Time `json:"started,omitzero"`
	Log     string    `json:"log"`
	// Failures counts the times that it ended without being asked to.
	Failures    int    `json:"failures"`
	LastFailure string `json:"lastFailure,omitempty"`
}

// Node is a node's power and cable.
type Node struct {
	Name        string `json:"name"`
	On          bool   `json:"on"`
	Partitioned bool   `json:"partitioned"`
	// Simulated nodes have no process of their own.
	Simulated bool `json:"simulated,omitempty"`
}

// Node finds a node by name. One that is unknown is off.
func (s State) Node(name string) Node {
	for _, node := range s.Nodes {
		if node.Name == name {
			return node
		}
	}
	return Node{Name: name}
}

// Agent says whether a node's agent runs, and since when if it is a process of its own.
func (s State) Agent(node string) (started time.Time, runs bool) {
	if n := s.Node(node); n.Simulated {
		return time.Time{}, n.On
	}
	i := slices.IndexFunc(s.Parts, func(part Part) bool { return part.Name == spec.Agent && part.Node == node && part.PID != 0 })
	if i < 0 {
		return time.Time{}, false
	}
	return s.Parts[i].Started, true
}

type reply struct {
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
}

func socket(dir spec.Dir) string { return filepath.Join(dir.Run(), "control.sock") }

// Ask sends a request to the cluster's supervisor and waits until it is carried out.
func Ask(ctx context.Context, dir spec.Dir, request Request) (State, error) {
	conn, err := unixsock.Dial(ctx, socket(dir))
	if err != nil {
		return State{}, fmt.Errorf("reach the supervisor of cluster %q: %w", dir.Name(), err)
	}
	defer conn.Close()
	var answer reply
	err = unixsock.Exchange(ctx, conn, request, &answer)
	switch {
	case ctx.Err() != nil:
		return State{}, context.Cause(ctx)
	case err != nil:
		return State{}, fmt.Errorf("ask the supervisor of cluster %q: %w", dir.Name(), err)
	case answer.Error != "":
		return answer.State, errors.New(answer.Error)
	}
	return answer.State, nil
}

// Listen opens the cluster's control socket.
func Listen(dir spec.Dir) (net.Listener, error) { return unixsock.Listen(socket(dir)) }

// Serve answers requests until ctx ends.
func Serve(ctx context.Context, listener net.Listener, handle func(Request) (State, error)) error {
	err := unixsock.Serve(ctx, limit.Connections(listener, maxCallers), func(conn net.Conn) {
		_ = json.NewEncoder(conn).Encode(answer(conn, handle)) // a caller that has gone needs no reply
	})
	if err != nil {
		return fmt.Errorf("accept on the control socket: %w", err)
	}
	return nil
}

func answer(r io.Reader, handle func(Request) (State, error)) reply {
	var request Request
	if err := json.NewDecoder(io.LimitReader(r, maxRequest)).Decode(&request); err != nil {
		return reply{Error: "read the request: " + err.Error()}
	}
	state, err := handle(request)
	if err != nil {
		return reply{State: state, Error: err.Error()}
	}
	return reply{State: state}
}
