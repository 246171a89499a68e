// Package fabric is the private network that a local cluster's nodes plug into:
// a network namespace that routes between them. The machine's own links, routes
// and firewall stay as they are.
//
// The supervisor uses it before the Kubernetes packages load, so it imports none.
package fabric

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/iface"
)

// Fabric is one cluster's network. Calls for different nodes may run at once.
type Fabric struct {
	plan addressing.Plan
	ns   *os.File
}

// New makes a fabric with no nodes. The plan's gateway address can be listened on at once.
func New(plan addressing.Plan) (*Fabric, error) {
	ns, err := netns.New()
	if err != nil {
		return nil, err
	}
	f := &Fabric{plan: plan, ns: ns}
	if err := netns.Do(ns, f.setUp); err != nil {
		return nil, errors.Join(fmt.Errorf("set up the cluster's network: %w", err), ns.Close())
	}
	return f, nil
}

func (f *Fabric) setUp() error {
	if err := iface.BeRouter(); err != nil {
		return err
	}
	lo, err := iface.Up("lo", f.plan.Gateway())
	if err != nil {
		return err
	}
	return iface.Route(
		// What no node claims ends here, and never takes the way out.
		netlink.Route{Dst: iface.Net(f.plan.Nodes), Type: unix.RTN_UNREACHABLE},
		netlink.Route{Dst: iface.Net(f.plan.Pods), Type: unix.RTN_UNREACHABLE, Priority: 1},
		// A connection needs a route before the Service proxy can give it a pod's address.
		netlink.Route{Dst: iface.Net(f.plan.Services), LinkIndex: lo.Attrs().Index, Src: f.plan.Gateway().AsSlice()},
	)
}

// NS is the fabric's network namespace. It stays the fabric's to close.
func (f *Fabric) NS() *os.File { return f.ns }

// Close lets go of the namespace, which ends once nothing runs in it.
func (f *Fabric) Close() error { return f.ns.Close() }

// Plug connects a node's new network namespace, in place of any earlier one with this index.
func (f *Fabric) Plug(index int, node *os.File) error {
	err := netns.Do(node, iface.BeRouter)
	if err == nil {
		err = netns.Do(f.ns, func() error { return f.replaceCable(index, node) })
	}
	if err == nil {
		err = netns.Do(node, func() error { return f.setUpNode(index) })
	}
	if err != nil {
		return fmt.Errorf("connect node %s to the cluster's network: %w", f.plan.Node(index), err)
	}
	return nil
}

func (f *Fabric) replaceCable(index int, node *os.File) error {
	if err := iface.Delete(cableName(index)); err != nil {
		return err
	}
	if err := iface.AddCable(cableName(index), node, 0); err != nil {
		return err
	}
	return f.connect(index)
}

func (f *Fabric) setUpNode(index int) error {
	if _, err := iface.Connect(f.plan.Node(index), f.plan.Gateway()); err != nil {
		return err
	}
	// Without this, a packet for a pod that has gone would bounce between node and fabric.
	return iface.Route(netlink.Route{Dst: iface.Net(f.plan.PodRange(index)), Type: unix.RTN_UNREACHABLE})
}

// Unplug removes a node's cable, if it has one.
func (f *Fabric) Unplug(index int) error {
	return netns.Do(f.ns, func() error { return iface.Delete(cableName(index)) })
}

// SetCable pulls a node's cable out or puts it back. The node keeps its addresses and routes.
func (f *Fabric) SetCable(index int, connected bool) error {
	return netns.Do(f.ns, func() error {
		if connected {
			return f.connect(index)
		}
		link, err := netlink.LinkByName(cableName(index))
		if err == nil {
			err = netlink.LinkSetDown(link)
		}
		if err != nil {
			return fmt.Errorf("disconnect node %s: %w", f.plan.Node(index), err)
		}
		return nil
	})
}

// connect also restores the routes, which the kernel drops when a link goes down.
func (f *Fabric) connect(index int) error {
	link, err := iface.Up(cableName(index), f.plan.Gateway())
	if err != nil {
		return err
	}
	node := f.plan.Node(index)
	return iface.Route(
		iface.Direct(link, node),
		netlink.Route{LinkIndex: link.Attrs().Index, Dst: iface.Net(f.plan.PodRange(index)), Gw: node.AsSlice()},
	)
}

func cableName(index int) string { return "node" + strconv.Itoa(index) }
