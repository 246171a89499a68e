// Package egress is the way out. It takes the TCP and UDP that leave the cluster's
// ranges, and repeats them with ordinary sockets in the user's network.
//
// The fabric's own TCP stack talks to the pod: nftables diverts its packets to a
// transparent socket. That socket would accept every connection at once, and so
// make every port outside look open. So a SYN is first reported here and dropped.
// When the outside has answered, the SYN is sent into the fabric again, with a
// mark that tells nftables to accept or refuse it.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/network/nft"
	"github.com/coracle/coracle/internal/network/relay"
)

// logGroup is where nftables reports SYNs.
const logGroup = 1

// verdict is the mark on a SYN that is sent again.
type verdict uint32

const (
	accepted verdict = iota + 1
	refused
	noNetwork
	noHost
)

// Config says whose traffic is carried.
type Config struct {
	Fabric *os.File
	Plan   addressing.Plan
	// Dial opens the sockets outside.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// dial refuses what must never be reached, whatever a pod put in its packet.
func (c Config) dial(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error) {
	addr := to.Addr()
	// 0.0.0.0 is another name for loopback, and 224.0.0.0/3 holds no single host.
	if !addr.Is4() || addr.IsLoopback() || addr.As4()[0] == 0 || addr.As4()[0] >= 224 || c.Plan.Contains(addr) {
		return nil, fmt.Errorf("reach %s from the cluster: %w", to, unix.EHOSTUNREACH)
	}
	return c.Dial(ctx, network, to.String())
}

// Seal makes everything beyond the cluster unreachable.
func Seal(fabric *os.File, plan addressing.Plan) error {
	return netns.Do(fabric, func() error { return install(plan, nil) })
}

// Run carries traffic out until ctx ends. While no process runs it, new connections wait.
func Run(ctx context.Context, config Config) error {
	var s sockets
	defer s.close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := netns.Do(config.Fabric, func() error { return s.open(ctx, config.Plan) }); err != nil {
		return fmt.Errorf("open the way out of the cluster (it needs the kernel's nft_tproxy, nft_log and nfnetlink_log modules): %w", err)
	}
	gate := newGate(config, s.syns)
	var carrying sync.WaitGroup
	carrying.Go(func() { gate.run(ctx) })
	carrying.Go(func() { relay.Streams(ctx, s.tcp, gate.take) })
	carrying.Go(func() {
		relay.Datagrams(ctx, s.udp, func(_, to netip.AddrPort) (relay.Route, error) { return config.routeUDP(ctx, to) })
	})
	carrying.Wait()
	return nil
}

func (c Config) routeUDP(ctx context.Context, to netip.AddrPort) (relay.Route, error) {
	far, err := c.dial(ctx, "udp4", to)
	if err != nil {
		return relay.Route{}, err
	}
	var back net.PacketConn
	err = netns.Do(c.Fabric, func() (err error) {
		back, err = transparent().ListenPacket(ctx, "udp4", to.String())
		return err
	})
	if err != nil {
		return relay.Route{}, errors.Join(err, far.Close())
	}
	return relay.Route{Far: far.(*net.UDPConn), Back: back.(*net.UDPConn)}, nil
}

// sockets are the way out's ends in the fabric.
type sockets struct {
	tcp  *net.TCPListener
	udp  *net.UDPConn
	syns *synTap
}

func (s *sockets) open(ctx context.Context, plan addressing.Plan) error {
	tcp, err := transparent().Listen(ctx, "tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.tcp = tcp.(*net.TCPListener)
	udp, err := transparent().ListenPacket(ctx, "udp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.udp = udp.(*net.UDPConn)
	if s.syns, err = openSynTap(ctx); err != nil {
		return err
	}
	tcpAt, udpAt := s.tcp.Addr().(*net.TCPAddr).AddrPort(), s.udp.LocalAddr().(*net.UDPAddr).AddrPort()
	return install(plan, []nft.Rule{
		nft.All(nft.HasMark(uint32(refused)), nft.Reset()),
		nft.All(nft.HasMark(uint32(noHost)), nft.Reject(nft.HostUnreachable)),
		nft.All(nft.HasMark(0), nft.IsSYN(), nft.Report(logGroup), nft.Drop()),
		nft.All(nft.HasMark(uint32(noNetwork)), nft.Reject(nft.NetUnreachable)),
		nft.All(nft.IsProtocol(unix.IPPROTO_TCP), nft.Divert(tcpAt), nft.Accept()),
		nft.All(nft.IsProtocol(unix.IPPROTO_UDP), nft.Divert(udpAt), nft.Accept()),
	})
}

// close may find that a relay has closed a socket already.
func (s *sockets) close() {
	if s.tcp != nil {
		_ = s.tcp.Close()
	}
	if s.udp != nil {
		_ = s.udp.Close()
	}
	if s.syns != nil {
		s.syns.close()
	}
}

// install applies rules to the packets for the outside, and rejects those that no rule takes.
func install(plan addressing.Plan, rules []nft.Rule) error {
	table, err := nft.Open(nil, "coracle-egress")
	if err != nil {
		return err
	}
	defer table.Close()
	var inside []nft.Rule
	for _, ours := range []netip.Prefix{plan.Pods, plan.Nodes, plan.Services, netip.MustParsePrefix("127.0.0.0/8")} {
		inside = append(inside, nft.All(nft.In(nft.DestAddr, ours), nft.Accept()))
	}
	table.Hook("arriving", nft.Arriving, append(append(inside, rules...), nft.Reject(nft.NetUnreachable))...)
	// If a Service in the fabric gave a SYN its destination, the copy must not pass for a second connection.
	table.Hook("output", nft.OutputRaw, nft.All(nft.HasMark(0), nft.Accept()), nft.Untrack())
	if err := table.Commit(); err != nil {
		return err
	}
	lo, err := iface.Up("lo")
	if err != nil {
		return err
	}
	// A diverted packet is delivered only if its destination counts as local.
	// The control plane's own packets come round to the same rules through lo.
	return iface.Route(netlink.Route{
		Dst: iface.Everywhere(), Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, LinkIndex: lo.Attrs().Index, Src: plan.Gateway().AsSlice(),
	})
}

// transparent makes sockets that can stand in for any address.
func transparent() *net.ListenConfig {
	config := &net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var set error
		err := raw.Control(func(fd uintptr) {
			set = errors.Join(
				unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1),
				unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_RECVORIGDSTADDR, 1),
				unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
		})
		return errors.Join(err, set)
	}}
	config.SetMultipathTCP(false)
	return config
}
