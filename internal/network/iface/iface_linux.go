// Package iface sets up network interfaces. Each function acts on the calling
// thread's network namespace.
package iface

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// uplink is the name that a node or a pod knows its own interface by.
const uplink = "eth0"

// Net converts a prefix for netlink.
func Net(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// Host is the prefix that holds only addr.
func Host(addr netip.Addr) *net.IPNet { return Net(netip.PrefixFrom(addr, addr.BitLen())) }

// Everywhere is the destination of a default route.
func Everywhere() *net.IPNet { return Net(netip.PrefixFrom(netip.IPv4Unspecified(), 0)) }

// Sysctls sets kernel parameters, named by their paths under /proc/sys/net.
// A kernel without IPv6 needs none of its settings.
func Sysctls(values map[string]string) error {
	for name, value := range values {
		err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)
		if err != nil && (!strings.HasPrefix(name, "ipv6/") || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("set a network parameter: %w", err)
		}
	}
	return nil
}

// BeRouter makes a new namespace forward packets. A namespace starts with a
// copy of the machine's IPv4 settings, so this sets all that Coracle relies on.
func BeRouter() error {
	values := map[string]string{
		"ipv4/ip_forward":                "1",
		"ipv4/icmp_ratelimit":            "0", // every refusal is reported at once
		"ipv6/conf/default/disable_ipv6": "1",
	}
	for _, name := range []string{"rp_filter", "send_redirects", "arp_ignore", "arp_filter", "route_localnet"} {
		values["ipv4/conf/all/"+name] = "0"
		values["ipv4/conf/default/"+name] = "0"
	}
	return Sysctls(values)
}

// Up brings a link up with these addresses. It is safe to repeat.
func Up(name string, addrs ...netip.Addr) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("find link %s: %w", name, err)
	}
	for _, addr := range addrs {
		if err := netlink.AddrReplace(link, &netlink.Addr{IPNet: Host(addr)}); err != nil {
			return nil, fmt.Errorf("give link %s the address %s: %w", name, addr, err)
		}
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return nil, fmt.Errorf("bring link %s up: %w", name, err)
	}
	return link, nil
}

// Route adds routes, and replaces any to the same destinations.
func Route(routes ...netlink.Route) error {
	for _, route := range routes {
		if err := netlink.RouteReplace(&route); err != nil {
			return fmt.Errorf("add a route to %s: %w", route.Dst, err)
		}
	}
	return nil
}

// Direct is the route to a neighbour at the far end of a link.
func Direct(link netlink.Link, neighbour netip.Addr) netlink.Route {
	return netlink.Route{LinkIndex: link.Attrs().Index, Dst: Host(neighbour), Scope: netlink.SCOPE_LINK}
}

// AddCable makes a veth pair. One end has this name, and the other is the uplink of far.
// An mtu of zero is Ethernet's.
func AddCable(name string, far *os.File, mtu int) error {
	attrs := netlink.NewLinkAttrs()
	// On a real machine, udev replaces a hardware address that the kernel drew, even once it is pinned.
	attrs.Name, attrs.MTU, attrs.HardwareAddr = name, mtu, net.HardwareAddr{0x02, 0xc0, 0, 0, 0, 1}
	cable := netlink.NewVeth(attrs)
	cable.PeerName, cable.PeerNamespace = uplink, netlink.NsFd(far.Fd())
	if err := netlink.LinkAdd(cable); err != nil {
		return fmt.Errorf("add link %s (it needs the kernel's veth module): %w", name, err)
	}
	return nil
}

// Connect sets up the far end of a cable: loopback, the address, and a default route.
func Connect(addr, gateway netip.Addr) (netlink.Link, error) {
	if _, err := Up("lo"); err != nil {
		return nil, err
	}
	link, err := Up(uplink, addr)
	if err != nil {
		return nil, err
	}
	return link, Route(Direct(link, gateway), netlink.Route{LinkIndex: link.Attrs().Index, Dst: Everywhere(), Gw: gateway.AsSlice()})
}

// Pin records for good that addr is at the far end of a link. The kernel learns
// at most 1,024 neighbours across all namespaces, and does not count pinned ones.
func Pin(near, far netlink.Link, addr netip.Addr) error {
	err := netlink.NeighSet(&netlink.Neigh{
		LinkIndex: near.Attrs().Index, State: netlink.NUD_PERMANENT, IP: addr.AsSlice(), HardwareAddr: far.Attrs().HardwareAddr,
	})
	if err != nil {
		return fmt.Errorf("add neighbour %s: %w", addr, err)
	}
	return nil
}

// Whole repeats a listing that a change in the kernel's table interrupted.
func Whole[T any](list func() ([]T, error)) ([]T, error) {
	for {
		if all, err := list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			return all, err
		}
	}
}

// Delete removes a link, if it exists. A cable may go by itself meanwhile, with the namespace at its far end.
func Delete(name string) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if err == nil || errors.As(err, new(netlink.LinkNotFoundError)) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return fmt.Errorf("remove link %s: %w", name, err)
}
