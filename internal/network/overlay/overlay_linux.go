// Package overlay joins the pods of real machines with VXLAN. Unlike the rest
// of the network it works in the machine's own namespace, so it checks what it
// finds there, touches only what is its own, and can take all of that away again.
package overlay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/network/nft"
	"github.com/coracle/coracle/internal/network/podlink"
)

const (
	// Port is VXLAN's own UDP port.
	Port     = 4789
	linkName = "coracle0"
	// networkID tells Coracle's packets from those of other programs on the same port.
	networkID = 0xc0ac
	// headers are the outer IPv4, UDP and VXLAN headers, and the inner Ethernet one.
	headers = 20 + 8 + 8 + 14
	// routeOwner is the protocol number that marks Coracle's routes.
	routeOwner = 0xca
	// tablePrefix starts the name of every nftables table on a node.
	tablePrefix = "coracle-"
	tableName   = tablePrefix + "overlay"
)

// Config describes a machine's place in the cluster.
type Config struct {
	Plan addressing.Plan
	// Address is the machine's own, at which the others reach it. Pods is its pod range.
	Address netip.Addr
	Pods    netip.Prefix
	// Record is the file that says what was changed, for Remove. Its path also
	// tells this node's link from that of another on the same machine.
	Record string
}

// Overlay is a machine's end of the tunnel.
type Overlay struct {
	config Config
	link   netlink.Link
	table  *nft.Table
}

// Open sets the machine up, or takes over what an earlier process has. What it makes stays until Remove.
func Open(config Config) (_ *Overlay, err error) {
	underlay, err := check(config)
	if err != nil {
		return nil, err
	}
	before, err := remember(config)
	if err != nil {
		return nil, err
	}
	o := &Overlay{config: config}
	if err := o.makeLink(underlay.Attrs().MTU - headers); err != nil {
		return nil, err
	}
	if o.table, err = nft.Open(nil, tableName); err != nil {
		return nil, err
	}
	// The rules come first, so that the machine never routes for its neighbours.
	if err = o.writeRules(before.Closed); err == nil {
		err = iface.Sysctls(map[string]string{forwarding: "1"})
	}
	if err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

// Close leaves the machine as it is.
func (o *Overlay) Close() error { return o.table.Close() }

// MTU is the size of the largest packet that a pod may send.
func (o *Overlay) MTU() int { return o.link.Attrs().MTU }

// gateway is a node's own address in its pod range.
func gateway(pods netip.Prefix) netip.Addr { return pods.Addr().Next() }

// hardwareAddr follows from a node's pod range, so that nodes need not publish theirs.
func hardwareAddr(pods netip.Prefix) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0xc0}, gateway(pods).AsSlice()...)
}

func (o *Overlay) makeLink(mtu int) (err error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = linkName, hardwareAddr(o.config.Pods)
	err = netlink.LinkAdd(&netlink.Vxlan{LinkAttrs: attrs, VxlanId: networkID, Port: Port, SrcAddr: o.config.Address.AsSlice()})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add link %s (it needs the kernel's vxlan module): %w", linkName, err)
	}
	link, err := netlink.LinkByName(linkName)
	if err == nil {
		err = errors.Join(netlink.LinkSetAlias(link, owner(o.config.Record)), netlink.LinkSetMTU(link, mtu))
	}
	if err != nil {
		return fmt.Errorf("set link %s up: %w", linkName, err)
	}
	if o.link, err = iface.Up(linkName, gateway(o.config.Pods)); errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("%w; another program has UDP port %d", err, Port)
	} else if err != nil {
		return err
	}
	// A connection needs a route before the Service proxy can give it a pod's address.
	return iface.Route(noSuchPod(o.config.Plan), o.route(o.config.Plan.Services))
}

// route leads into the tunnel, from an address whose answers come back through it.
func (o *Overlay) route(to netip.Prefix) netlink.Route {
	return netlink.Route{LinkIndex: o.link.Attrs().Index, Dst: iface.Net(to), Src: gateway(o.config.Pods).AsSlice(), Protocol: routeOwner}
}

// noSuchPod keeps packets for pods that no node has from leaving by the default route.
func noSuchPod(plan addressing.Plan) netlink.Route {
	return netlink.Route{Dst: iface.Net(plan.Pods), Type: unix.RTN_UNREACHABLE, Priority: 1, Protocol: routeOwner}
}

// writeRules lets pods out. By the closed links, which forwarded nothing before, only the cluster's traffic comes in.
func (o *Overlay) writeRules(closed []string) error {
	o.table.Hook("leaving", nft.LeavingNAT,
		nft.All(nft.In(nft.SourceAddr, o.config.Pods), nft.NotIn(nft.DestAddr, o.config.Plan.Pods), nft.Masquerade()))
	// A neighbour could otherwise send to a cluster IP by way of this machine, and have its DNS for an open resolver.
	o.table.Hook("arriving", nft.ArrivingRaw,
		nft.All(nft.ArrivedBy("lo"), nft.Accept()),
		nft.All(nft.In(nft.DestAddr, o.config.Plan.Services), nft.NotIn(nft.SourceAddr, o.config.Pods), nft.Drop()))
	rules := []nft.Rule{nft.All(nft.IsAnswered(), nft.Accept()), nft.All(nft.IsRedirected(), nft.Accept())}
	for _, link := range closed {
		rules = append(rules, nft.All(nft.ArrivedBy(link), nft.Drop()))
	}
	o.table.Hook("forwarding", nft.Forwarding, rules...)
	return o.table.Commit()
}

// Remove undoes what Open, the node's pods, its Service proxy and its DNS did to
// the machine's network. They must have stopped. It is safe to repeat.
func Remove(record string) error {
	before, err := recall(record)
	if before == nil {
		return err
	}
	if other, err := otherOwner(record); other != "" || err != nil {
		return err // all that is there is the other node's
	}
	// Forwarding stops before the rules that limit it go.
	return errors.Join(before.restore(), removeTables(), podlink.RemoveAll(), iface.Delete(linkName), removeAddressing(before.Plan))
}

func removeTables() error {
	table, err := nft.Open(nil, tableName)
	if err != nil {
		return err
	}
	defer table.Close()
	table.DeleteOthers(func(name string) bool { return strings.HasPrefix(name, tablePrefix) })
	table.Delete()
	return table.Commit()
}

// removeAddressing removes the one route and the one address that are not on the tunnel's link.
func removeAddressing(plan addressing.Plan) error {
	if err := netlink.RouteDel(new(noSuchPod(plan))); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("remove the route to %s: %w", plan.Pods, err)
	}
	lo, err := netlink.LinkByName("lo")
	if err == nil {
		err = netlink.AddrDel(lo, &netlink.Addr{IPNet: iface.Host(plan.DNS())})
	}
	if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("remove the address %s: %w", plan.DNS(), err)
	}
	return nil
}
