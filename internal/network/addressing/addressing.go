// Package addressing says which address everything in a local cluster has.
// A node's address and pod range follow from its index, so nothing has to
// allocate them while the cluster starts.
package addressing

import (
	"encoding/binary"
	"net/netip"
)

// Plan is a cluster's three IPv4 ranges.
type Plan struct {
	Nodes    netip.Prefix `json:"nodes"`
	Pods     netip.Prefix `json:"pods"`
	Services netip.Prefix `json:"services"`
}

// Default has kind's pod and Service ranges. The node range avoids those that
// Docker, Podman and home routers use, which pods must be able to reach.
func Default() Plan {
	return Plan{
		Nodes:    netip.MustParsePrefix("10.243.0.0/16"),
		Pods:     netip.MustParsePrefix("10.244.0.0/16"),
		Services: netip.MustParsePrefix("10.96.0.0/16"),
	}
}

// nodeBits is the prefix length of one node's pod range, as upstream's default.
const nodeBits = 24

// Gateway is the fabric's own address, where the control plane listens.
func (p Plan) Gateway() netip.Addr { return nth(p.Nodes, 1) }

// Node is the address of the node with this index, counted from 0.
func (p Plan) Node(index int) netip.Addr { return nth(p.Nodes, 2+index) }

// PodRange is the range of the node with this index.
func (p Plan) PodRange(index int) netip.Prefix {
	return netip.PrefixFrom(nth(p.Pods, index<<(32-nodeBits)), nodeBits)
}

// DNS is the address that pods send their queries to.
func (p Plan) DNS() netip.Addr { return nth(p.Services, 10) }

func nth(in netip.Prefix, n int) netip.Addr {
	a := in.Masked().Addr().As4()
	binary.BigEndian.PutUint32(a[:], binary.BigEndian.Uint32(a[:])+uint32(n))
	return netip.AddrFrom4(a)
}

// Contains reports whether an address is in any of the three ranges.
func (p Plan) Contains(addr netip.Addr) bool {
	return p.Nodes.Contains(addr) || p.Pods.Contains(addr) || p.Services.Contains(addr)
}
