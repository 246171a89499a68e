package cluster

import (
	"net/netip"
	"os"

	"github.com/coracle/coracle/internal/cluster/spec"
)

// Machine is this machine as a node of a cluster whose servers are elsewhere. It need not have joined.
type Machine struct {
	Dir      spec.Dir
	Progress Progress
}

// JoinOptions are what `join` was given. A machine that has joined before needs none.
type JoinOptions struct {
	URL, Token string
	Address    netip.Addr
	// Settings has no Format or TokenID, and its node may have no name.
	Settings spec.Machine
	// Output takes the agent's log.
	Output *os.File
}
