package addressing

import (
	"fmt"
	"math/bits"
	"net/netip"
)

// Limits on the Service range's prefix length. The smallest range still holds
// the DNS address; the largest is upstream's limit.
const (
	smallestServiceBits = 28
	largestServiceBits  = 12
)

// reserved are the ranges whose addresses the kernel does not route as ordinary hosts.
var reserved = [...]struct {
	prefix netip.Prefix
	use    string
}{
	{netip.PrefixFrom(netip.AddrFrom4([4]byte{0}), 8), "unspecified"},
	{netip.PrefixFrom(netip.AddrFrom4([4]byte{127}), 8), "loopback"},
	{netip.PrefixFrom(netip.AddrFrom4([4]byte{169, 254}), 16), "link-local"},
	{netip.PrefixFrom(netip.AddrFrom4([4]byte{224}), 3), "multicast and reserved"},
}

type namedRange struct {
	name   string
	prefix netip.Prefix
}

// Validate reports why the ranges cannot hold a cluster whose node indexes are all below nodes.
func (p Plan) Validate(nodes int) error {
	return p.validate(nodes, namedRange{"node", p.Nodes})
}

// ValidateJoined is Validate for a cluster of real machines, which bring their own addresses.
func (p Plan) ValidateJoined() error { return p.validate(1) }

func (p Plan) validate(nodes int, further ...namedRange) error {
	ranges := append([]namedRange{{"pod", p.Pods}, {"Service", p.Services}}, further...)
	for i, r := range ranges {
		if err := r.validate(); err != nil {
			return err
		}
		for _, other := range ranges[:i] {
			if other.prefix.Overlaps(r.prefix) {
				return fmt.Errorf("the %s range %s overlaps the %s range %s; choose ranges that share no address",
					other.name, other.prefix, r.name, r.prefix)
			}
		}
	}
	nodes = max(nodes, 1)
	if need := nodeBits - bits.Len(uint(nodes-1)); p.Pods.Bits() > need {
		return fmt.Errorf("the pod range %s is too small: each node takes a /%d, so a cluster of %d needs a /%d or larger",
			p.Pods, nodeBits, nodes, need)
	}
	// The first and last addresses and the gateway's are not for nodes.
	if need := 32 - bits.Len(uint(nodes+2)); p.Nodes.Bits() > need {
		return fmt.Errorf("the node range %s is too small: a cluster of %d needs a /%d or larger", p.Nodes, nodes, need)
	}
	if p.Services.Bits() > smallestServiceBits {
		return fmt.Errorf("the Service range %s is too small: use a /%d or larger", p.Services, smallestServiceBits)
	}
	if p.Services.Bits() < largestServiceBits {
		return fmt.Errorf("the Service range %s is too large: use a /%d or smaller", p.Services, largestServiceBits)
	}
	return nil
}

func (r namedRange) validate() error {
	switch {
	case !r.prefix.IsValid():
		return fmt.Errorf("the %s range is not set", r.name)
	case !r.prefix.Addr().Is4():
		return fmt.Errorf("the %s range %s is not IPv4, the only family that Coracle's network carries", r.name, r.prefix)
	case r.prefix != r.prefix.Masked():
		return fmt.Errorf("the %s range %s does not start at its first address; write %s", r.name, r.prefix, r.prefix.Masked())
	}
	for _, special := range reserved {
		if special.prefix.Overlaps(r.prefix) {
			return fmt.Errorf("the %s range %s overlaps the %s range %s", r.name, r.prefix, special.use, special.prefix)
		}
	}
	return nil
}
