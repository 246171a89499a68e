// Package conntrack clears UDP flows that lead to the wrong place.
//
// The kernel picks a flow's target at its first packet. UDP has no end, so a
// client that keeps sending would stay with a pod that has gone.
package conntrack

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Stale says whether a flow that was sent to one address should no longer reach target.
type Stale func(sentTo, target netip.AddrPort) bool

// MatchConntrackFlow makes Stale a netlink filter.
func (stale Stale) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return flow.Forward.Protocol == unix.IPPROTO_UDP &&
		stale(addrPort(flow.Forward.DstIP, flow.Forward.DstPort), addrPort(flow.Reverse.SrcIP, flow.Reverse.SrcPort))
}

// ClearUDP forgets the stale flows of the calling thread's network namespace.
func ClearUDP(stale Stale) error {
	_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, stale)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("clear stale UDP flows (it needs the kernel's nf_conntrack_netlink module): %w", err)
	}
	return nil
}

func addrPort(ip net.IP, port uint16) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(addr.Unmap(), port)
}
