package timescale

import "time"

const (
	nodeGrace = 50 * time.Second
	// shortestNodeGrace keeps a busy machine from losing healthy nodes at a large scale.
	shortestNodeGrace = 2 * time.Second
	// renewalsPerGrace is how many heartbeats in a row a node must miss.
	renewalsPerGrace = 5
)

// NodeGrace is how long a node may be silent before its state is Unknown.
func (s Scale) NodeGrace() time.Duration { return max(s.Of(nodeGrace), shortestNodeGrace) }

// LeaseRenewal is how often a node's agent renews its lease.
func (s Scale) LeaseRenewal() time.Duration { return s.NodeGrace() / renewalsPerGrace }
