package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/testenv"
)

// Network is a router with hosts on 192.0.2.0/24, each a network namespace. Nothing leads out of it.
type Network struct {
	t      testing.TB
	router *os.File
	mtu    int
	last   netip.Addr
}

// Host stands for a machine. Its commands run in its namespace, with a home of its own.
type Host struct {
	*Cluster
	Hostname string
	Address  netip.Addr
	ns       *os.File
	network  *Network
}

func routerAddress() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, 1}) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNamespace(t testing.TB) *os.File {
	ns := must(t, netns.New)
	t.Cleanup(func() { check(t, ns.Close()) })
	return ns
}

// NewNetwork makes a network whose links have this MTU.
func NewNetwork(t testing.TB, mtu int) *Network {
	testenv.NeedRoot(t)
	n := &Network{t: t, router: newNamespace(t), mtu: mtu, last: routerAddress()}
	check(t, netns.Do(n.router, func() error {
		// Packets for a host that is cut off vanish without a word.
		return errors.Join(iface.BeRouter(), iface.Route(netlink.Route{Dst: iface.Everywhere(), Type: unix.RTN_BLACKHOLE}))
	}))
	return n
}

// Host adds a host that, like most machines, forwards nothing and checks where packets come from.
func (n *Network) Host(name string) *Host {
	n.last = n.last.Next()
	h := &Host{Hostname: name, Address: n.last, ns: newNamespace(n.t), network: n}
	h.Cluster = &Cluster{
		Name: spec.DefaultName, Program: Program(n.t), Home: filepath.Join(scratch, fmt.Sprintf("%s-%d", name, serial.Add(1))),
		enter: []string{testenv.NeedProgram(n.t, "nsenter"), fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), h.ns.Fd())},
	}
	check(n.t, os.Mkdir(h.Cluster.Home, 0o700))
	check(n.t, netns.Do(n.router, func() error { return iface.AddCable(name, h.ns, n.mtu) }))
	check(n.t, h.Do(func() error {
		_, err := iface.Connect(h.Address, routerAddress())
		return errors.Join(err, iface.Sysctls(map[string]string{"ipv4/ip_forward": "0", "ipv4/conf/all/rp_filter": "1"}))
	}))
	h.Plug(n.t)
	return h
}

// Route has the router send a range to a host.
func (n *Network) Route(t testing.TB, to netip.Prefix, via *Host) {
	check(t, netns.Do(n.router, func() error { return iface.Route(netlink.Route{Dst: iface.Net(to), Gw: via.Address.AsSlice()}) }))
}

// Plug connects the host to the others.
func (h *Host) Plug(t testing.TB) {
	check(t, netns.Do(h.network.router, func() error {
		link, err := iface.Up(h.Hostname, routerAddress())
		if err != nil {
			return err
		}
		return iface.Route(iface.Direct(link, h.Address))
	}))
}

// Unplug cuts the host off. No connection is closed.
func (h *Host) Unplug(t testing.TB) {
	check(t, netns.Do(h.network.router, func() error {
		return netlink.LinkSetDown(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: h.Hostname}})
	}))
}

// Home is the host's CORACLE_HOME.
func (h *Host) Home() spec.Home { return spec.Home(h.Cluster.Home) }

// Do calls fn in the host's network.
func (h *Host) Do(fn func() error) error { return netns.Do(h.ns, fn) }

// Dial connects from the host to a literal address.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return netns.Dial(ctx, h.ns, network, address)
}

// Listen opens a TCP port of the host, until the test ends.
func (h *Host) Listen(t testing.TB, address string) (listener net.Listener) {
	check(t, h.Do(func() (err error) {
		listener, err = net.Listen("tcp4", address)
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() }) // its server may have
	return listener
}

// Transport makes each request on a new connection from the host.
func (h *Host) Transport() *http.Transport {
	return &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}
}

// Process is a command that runs in the foreground of a host.
type Process struct {
	Cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start runs a Command until it is killed, or the network's test ends.
func (h *Host) Start(words ...string) *Process {
	t := h.network.t
	log := must(t, func() (*os.File, error) { return os.CreateTemp(scratch, h.Hostname+"-*.log") })
	defer log.Close()
	p := &Process{Cmd: h.Command(words...), log: log.Name(), ended: make(chan struct{})}
	p.Cmd.Stdout, p.Cmd.Stderr = log, log
	check(t, p.Cmd.Start())
	go func() {
		_ = p.Cmd.Wait() // it is in ProcessState
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			said := p.Output()
			t.Logf("the end of %s on %s:\n%s", strings.Join(words[:min(2, len(words))], " "), h.Hostname, said[max(len(said)-2500, 0):])
		}
	})
	return p
}

// Kill returns once the process has gone.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // it may have ended
	<-p.ended
}

// Ended is closed when the process ends.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Output is what the process has printed so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.log) // Start made it
	return string(text)
}
