package overlay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/iface"
)

// minimumMTU is the packet size that every IPv4 host must take.
const minimumMTU = 576

// ErrNoAddress is followed by the address that the node was to have.
var ErrNoAddress = errors.New("no link of this machine has the IPv4 address")

// SourceFor is the address that this machine would reach a server from. It sends nothing.
func SourceFor(server netip.Addr) (netip.Addr, error) {
	routes, err := netlink.RouteGet(server.AsSlice())
	if err != nil {
		return netip.Addr{}, fmt.Errorf("this machine has no route to %s: %w", server, err)
	}
	return toAddr(routes[0].Src), nil
}

// CheckMachine says why the machine cannot be a node at this address, whatever the cluster. record is as in Config.
func CheckMachine(address netip.Addr, record string) error {
	_, err := findUnderlay(address, record)
	return err
}

// Check says why Open would refuse. It changes nothing.
func Check(config Config) error {
	_, err := check(config)
	return err
}

func check(config Config) (netlink.Link, error) {
	underlay, err := findUnderlay(config.Address, config.Record)
	if err != nil {
		return nil, err
	}
	routes, err := iface.Whole(func() ([]netlink.Route, error) { return netlink.RouteList(nil, unix.AF_INET) })
	if err != nil {
		return nil, fmt.Errorf("list this machine's routes: %w", err)
	}
	return underlay, findClash(config, routes)
}

// findUnderlay returns the link that has the node's address.
func findUnderlay(address netip.Addr, record string) (netlink.Link, error) {
	if other, err := otherOwner(record); err != nil {
		return nil, err
	} else if other != "" {
		return nil, fmt.Errorf("this machine is a node already, whose state is in %s; a machine can be only one, so run coracle leave for that one first", other)
	}
	addrs, err := iface.Whole(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, unix.AF_INET) })
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	for _, addr := range addrs {
		if toAddr(addr.IP) != address {
			continue
		}
		link, err := netlink.LinkByIndex(addr.LinkIndex)
		switch {
		case err != nil:
			return nil, fmt.Errorf("find the link that has %s: %w", address, err)
		case link.Attrs().Flags&net.FlagLoopback != 0:
			return nil, fmt.Errorf("the address %s is on loopback; give --address one of a link that other machines reach", address)
		case link.Attrs().MTU < minimumMTU+headers:
			return nil, fmt.Errorf("link %s has an MTU of %d, and pods need it to be %d or more", link.Attrs().Name, link.Attrs().MTU, minimumMTU+headers)
		}
		return link, nil
	}
	return nil, fmt.Errorf("%w %s", ErrNoAddress, address)
}

// owner is the alias of the tunnel's link, which the kernel cuts at 255 bytes.
func owner(record string) string { return fmt.Sprintf("%.255s", filepath.Dir(record)) }

// otherOwner names the node that has the tunnel's link, if that is not the one with this record.
func otherOwner(record string) (string, error) {
	link, err := netlink.LinkByName(linkName)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("look for link %s: %w", linkName, err)
	}
	if alias := link.Attrs().Alias; alias != owner(record) {
		return alias, nil
	}
	return "", nil
}

// findClash refuses a network that the cluster's ranges would hide, or that would hide part of them.
// A wider route through a gateway, such as the default one or a VPN's summary, names no hosts of its own.
func findClash(config Config, routes []netlink.Route) error {
	for _, own := range ranges(config.Plan) {
		advice := fmt.Sprintf("the cluster needs a range that its machines do not use, which is set when it is made: coracle server %s RANGE", own.flag)
		if own.Contains(config.Address) {
			return fmt.Errorf("the cluster's %s range %s holds this machine's address %s; %s", own.name, own.Prefix, config.Address, advice)
		}
		for _, route := range routes {
			to := toPrefix(route.Dst)
			summary := to.Bits() < own.Bits() && (route.Gw != nil || len(route.MultiPath) > 0 || route.Protocol != unix.RTPROT_KERNEL)
			toOwnPod := to.IsSingleIP() && config.Pods.Contains(to.Addr()) && route.Scope == netlink.SCOPE_LINK
			if to.Overlaps(own.Prefix) && !summary && !toOwnPod && route.Protocol != routeOwner {
				return fmt.Errorf("the cluster's %s range %s clashes with this machine's route to %s; remove that route, or else %s", own.name, own.Prefix, to, advice)
			}
		}
	}
	return nil
}

type namedRange struct {
	netip.Prefix
	name, flag string
}

func ranges(plan addressing.Plan) []namedRange {
	return []namedRange{{plan.Pods, "pod", "--pod-cidr"}, {plan.Services, "Service", "--service-cidr"}}
}

// Firewalls names the machine's own nftables chains that drop what they do not know. No
// rule in another table can overrule them, and they are their owner's to change.
func Firewalls() (chains []string, err error) {
	all, err := new(nftables.Conn).ListChains()
	if err != nil {
		return nil, fmt.Errorf("read this machine's firewall (it needs the kernel's nf_tables module): %w", err)
	}
	families := map[nftables.TableFamily]string{nftables.TableFamilyIPv4: "ip", nftables.TableFamilyINet: "inet"}
	for _, chain := range all {
		if family := families[chain.Table.Family]; family != "" && chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop {
			chains = append(chains, fmt.Sprintf("%s %s %s", family, chain.Table.Name, chain.Name))
		}
	}
	return chains, nil
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip) // the zero address matches nothing
	return addr.Unmap()
}

func toPrefix(to *net.IPNet) netip.Prefix {
	if to == nil {
		to = iface.Everywhere()
	}
	bits, _ := to.Mask.Size()
	return netip.PrefixFrom(toAddr(to.IP), bits)
}
