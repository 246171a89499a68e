package podlink

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/network/conntrack"
	"github.com/coracle/coracle/internal/network/nft"
)

// HostPort sends a port of the node to a pod.
type HostPort struct {
	// Protocol is TCP, UDP or SCTP.
	Protocol string
	// HostIP limits the mapping to one of the node's addresses, unless it is unset or 0.0.0.0.
	HostIP        netip.Addr
	HostPort      uint16
	ContainerPort uint16
}

// mapping is a HostPort's key in the kernel's map.
type mapping struct {
	protocol uint8
	at       netip.AddrPort
}

func (m mapping) key() []byte { return nft.Destination(m.protocol, m.at) }

func (p HostPort) mapping() (mapping, error) {
	protocol := nft.ProtocolNumber(p.Protocol)
	if protocol == 0 {
		return mapping{}, fmt.Errorf("host port %d has the unknown protocol %q", p.HostPort, p.Protocol)
	}
	addr := p.HostIP
	if !addr.IsValid() || addr.IsUnspecified() {
		addr = netip.IPv4Unspecified()
	}
	if !addr.Is4() {
		return mapping{}, fmt.Errorf("host port %d asks for the address %s, and the node has only IPv4", p.HostPort, addr)
	}
	return mapping{protocol, netip.AddrPortFrom(addr, p.HostPort)}, nil
}

// hostPorts mirrors the kernel's map of host ports.
type hostPorts struct {
	table   *nft.Table
	kernel  nft.Set
	targets map[mapping]netip.AddrPort
}

// openHostPorts writes the rules, and keeps the host ports of the live pods.
func openHostPorts(pods netip.Prefix, live map[netip.Addr]bool) (*hostPorts, error) {
	table, err := nft.Open(nil, "coracle-pods")
	if err != nil {
		return nil, err
	}
	h := &hostPorts{table: table, targets: map[mapping]netip.AddrPort{}}
	h.kernel = table.Map("host-ports", nft.DestinationType(), nft.TargetType())
	h.writeRules(pods)
	if err := h.adopt(live); err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return h, nil
}

func (h *hostPorts) writeRules(pods netip.Prefix) {
	// The kernel would not route a connection from loopback to a pod.
	toNode := nft.All(nft.ToThisHost(), nft.NotIn(nft.DestAddr, netip.MustParsePrefix("127.0.0.0/8")))
	anyAddress := nft.Load(nft.Constant(nft.Addr(netip.IPv4Unspecified())), nft.Transport, nft.DestPort)
	rules := []nft.Rule{
		nft.All(toNode, nft.LoadDestination(), h.kernel.Find(), nft.DNAT()),
		nft.All(toNode, anyAddress, h.kernel.Find(), nft.DNAT()),
	}
	h.table.Hook("arriving", nft.ArrivingNAT, rules...)
	h.table.Hook("output", nft.OutputNAT, rules...)

	// A pod that is sent to itself, by a host port or a Service, must see another
	// source, or it would answer itself without passing the node. A rule cannot
	// compare two fields, so a set lists the equal pairs.
	var pairs []nft.Element
	for addr := pods.Addr(); pods.Contains(addr); addr = addr.Next() {
		pairs = append(pairs, nft.Element{Key: nft.Fields(nft.Addr(addr), nft.Addr(addr))})
	}
	hairpins := h.table.Set("hairpins", nft.Tuple(nft.AddrType, nft.AddrType))
	hairpins.Add(pairs...)
	h.table.Hook("leaving", nft.LeavingNAT,
		nft.All(nft.IsRedirected(), nft.Load(nft.SourceAddr, nft.DestAddr), hairpins.Has(), nft.Masquerade()))
}

func (h *hostPorts) adopt(live map[netip.Addr]bool) error {
	if err := h.table.Commit(); err != nil {
		return err
	}
	elements, err := h.kernel.Elements()
	if err != nil {
		return err
	}
	for _, element := range elements {
		protocol, at := nft.ParseDestination(element.Key)
		h.targets[mapping{protocol, at}] = nft.ParseTarget(element.Val)
	}
	return h.change(func(targets map[mapping]netip.AddrPort) {
		maps.DeleteFunc(targets, func(_ mapping, to netip.AddrPort) bool { return !live[to.Addr()] })
	})
}

// set makes ports the only host ports of a pod. It takes over any that another
// pod holds: the agent admits no clash, so that pod has ended.
func (h *hostPorts) set(pod netip.Addr, ports []HostPort) error {
	wanted := map[mapping]netip.AddrPort{}
	for _, port := range ports {
		if port.HostPort == 0 {
			continue
		}
		m, err := port.mapping()
		if err != nil {
			return err
		}
		wanted[m] = netip.AddrPortFrom(pod, port.ContainerPort)
	}
	return h.change(func(targets map[mapping]netip.AddrPort) {
		maps.DeleteFunc(targets, func(_ mapping, to netip.AddrPort) bool { return to.Addr() == pod })
		maps.Copy(targets, wanted)
	})
}

// change makes the same edit to the mirror and to the kernel.
func (h *hostPorts) change(edit func(map[mapping]netip.AddrPort)) error {
	next := maps.Clone(h.targets)
	edit(next)
	var gone [][]byte
	var added []nft.Element
	udpPorts := map[uint16]bool{}
	differs := func(m mapping) bool {
		changed := h.targets[m] != next[m]
		if changed && m.protocol == unix.IPPROTO_UDP {
			udpPorts[m.at.Port()] = true
		}
		return changed
	}
	for m := range h.targets {
		if differs(m) {
			gone = append(gone, m.key())
		}
	}
	for m, to := range next {
		if differs(m) {
			added = append(added, nft.Element{Key: m.key(), Val: nft.Target(to)})
		}
	}
	h.kernel.Delete(gone...)
	h.kernel.Add(added...)
	if err := h.table.Commit(); err != nil {
		return err
	}
	h.targets = next
	if len(udpPorts) == 0 {
		return nil
	}
	return conntrack.ClearUDP(func(sentTo, _ netip.AddrPort) bool { return udpPorts[sentTo.Port()] })
}
