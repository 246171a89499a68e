// Package podlink connects pods to their node: an address, a routed veth pair
// and host ports. It knows nothing of how nodes reach each other.
//
// The kernel holds the only record. A link's name gives the pod's address and
// its alias names the sandbox, so a restarted agent reads everything back.
package podlink

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/iface"
)

const (
	linkPrefix = "pod"
	// The last bytes of pods' addresses. 1 is the node's, and 255 looks like a broadcast.
	firstHost, lastHost = 2, 254
)

// Network is one node's pod range. Its methods act on the calling thread's
// network namespace, and may be called at once.
type Network struct {
	pods netip.Prefix
	mtu  int

	mu        sync.Mutex
	attached  map[string]byte // sandbox → last byte of its address
	last      byte            // addresses are used in turn, so that a freed one rests
	hostPorts *hostPorts
}

// Open takes charge of a node's /24 range, and of the pods already attached to it.
// New pods' links get this mtu; zero is Ethernet's.
func Open(pods netip.Prefix, mtu int) (*Network, error) {
	if pods.Bits() != 24 || !pods.Addr().Is4() {
		return nil, fmt.Errorf("the node's pod range %s is not an IPv4 /24", pods)
	}
	n := &Network{pods: pods, mtu: mtu, attached: map[string]byte{}, last: firstHost - 1}
	cables, err := listCables()
	if err != nil {
		return nil, err
	}
	live := map[netip.Addr]bool{}
	for host, sandbox := range cables {
		n.attached[sandbox], n.last = host, max(n.last, host)
		live[n.addr(host)] = true
	}
	if n.hostPorts, err = openHostPorts(pods, live); err != nil {
		return nil, err
	}
	return n, nil
}

// listCables maps the last byte of each attached pod's address to its sandbox.
func listCables() (map[byte]string, error) {
	links, err := iface.Whole(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("list the node's links: %w", err)
	}
	cables := map[byte]string{}
	for _, link := range links {
		suffix, ours := strings.CutPrefix(link.Attrs().Name, linkPrefix)
		host, err := strconv.ParseUint(suffix, 10, 8)
		if sandbox := link.Attrs().Alias; ours && err == nil && sandbox != "" {
			cables[byte(host)] = sandbox
		}
	}
	return cables, nil
}

// RemoveAll deletes every pod's link now, where the kernel would take its time.
func RemoveAll() error {
	cables, err := listCables()
	for host := range cables {
		err = errors.Join(err, iface.Delete(linkName(host)))
	}
	return err
}

// Close leaves the pods connected.
func (n *Network) Close() error { return n.hostPorts.table.Close() }

// Attach connects a sandbox's new network namespace and returns its address.
// After an error the caller drops the namespace, which frees what was made.
func (n *Network) Attach(sandbox string, ns *os.File, ports []HostPort) (netip.Addr, error) {
	host, err := n.claim(ns)
	if err != nil {
		return netip.Addr{}, err
	}
	if err = n.connect(sandbox, host, ns); err == nil {
		err = n.record(sandbox, host, ports)
	}
	if err != nil {
		return netip.Addr{}, fmt.Errorf("connect the pod at %s: %w", n.addr(host), err)
	}
	return n.addr(host), nil
}

func (n *Network) connect(sandbox string, host byte, ns *os.File) error {
	addr, gateway := n.addr(host), n.addr(1)
	nodeEnd, err := iface.Up(linkName(host), gateway)
	if err != nil {
		return err
	}
	var podEnd netlink.Link
	err = netns.Do(ns, func() (err error) {
		if podEnd, err = iface.Connect(addr, gateway); err != nil {
			return err
		}
		return iface.Pin(podEnd, nodeEnd, gateway)
	})
	if err != nil {
		return err
	}
	return errors.Join(iface.Pin(nodeEnd, podEnd, addr), iface.Route(iface.Direct(nodeEnd, addr)), netlink.LinkSetAlias(nodeEnd, sandbox))
}

// claim takes the next address whose link does not exist.
func (n *Network) claim(ns *os.File) (byte, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for range lastHost - firstHost + 1 {
		if n.last++; n.last > lastHost {
			n.last = firstHost
		}
		if err := iface.AddCable(linkName(n.last), ns, n.mtu); !errors.Is(err, unix.EEXIST) {
			return n.last, err
		}
	}
	return 0, fmt.Errorf("no IP addresses available in range set: %s-%s", n.addr(1), n.addr(lastHost))
}

func (n *Network) record(sandbox string, host byte, ports []HostPort) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	// The address may have been a sandbox's that lost its namespace without a Detach.
	for other, otherHost := range n.attached {
		if otherHost == host {
			delete(n.attached, other)
		}
	}
	n.attached[sandbox] = host
	return n.hostPorts.set(n.addr(host), ports)
}

// Publish makes ports the host ports of a sandbox, if it is attached.
func (n *Network) Publish(sandbox string, ports []HostPort) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if host, ok := n.attached[sandbox]; ok {
		return n.hostPorts.set(n.addr(host), ports)
	}
	return nil
}

// Detach withdraws a sandbox's host ports, and is safe to repeat. The link and
// the address go when the caller drops the namespace: deleting a link makes the
// caller wait about 30 ms, while the kernel clears a namespace in the background.
func (n *Network) Detach(sandbox string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	host, ok := n.attached[sandbox]
	if !ok {
		return nil
	}
	if err := n.hostPorts.set(n.addr(host), nil); err != nil {
		return fmt.Errorf("disconnect the pod at %s: %w", n.addr(host), err)
	}
	delete(n.attached, sandbox)
	return nil
}

func (n *Network) addr(host byte) netip.Addr {
	a := n.pods.Addr().As4()
	a[3] = host
	return netip.AddrFrom4(a)
}

func linkName(host byte) string { return linkPrefix + strconv.Itoa(int(host)) }
