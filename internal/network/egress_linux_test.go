package network

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/egress"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/network/nft"
)

// Addresses of a lab's outside, which is a namespace with no link to anywhere.
const (
	server     = "198.51.100.1:8000"
	closedPort = "198.51.100.1:9"
	mute       = "198.51.100.2:8000"
	deadHost   = "198.51.100.3:8000"
	noRoute    = "203.0.113.1:8000"
)

func (l *lab) outside() place {
	out := place{name: "outside", ns: newNamespace(l), addr: netip.MustParseAddrPort(server).Addr()}
	check(l, netns.Do(out.ns, func() error {
		muted := netip.MustParseAddrPort(mute).Addr()
		if _, err := iface.Up("lo", out.addr, muted); err != nil {
			return err
		}
		table, err := nft.Open(nil, "mute")
		if err != nil {
			return err
		}
		defer table.Close()
		table.Hook("arriving", nft.Arriving, nft.All(nft.Is(nft.DestAddr, nft.Addr(muted)), nft.Drop()))
		return errors.Join(table.Commit(), iface.Route(netlink.Route{Dst: iface.Host(netip.MustParseAddrPort(deadHost).Addr()), Type: unix.RTN_UNREACHABLE}))
	}))
	l.echo(out, server)
	return out
}

// startEgress returns what was dialled so far.
func (l *lab) startEgress(out place) (dialled *sync.Map, stop func()) {
	dialled = new(sync.Map)
	return dialled, l.run(func(ctx context.Context) error {
		return egress.Run(ctx, egress.Config{Fabric: l.fabric.NS(), Plan: l.plan, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			dialled.Store(address, true)
			return netns.Dial(ctx, out.ns, network, address)
		}})
	})
}

// wantEcho sends size bytes, and expects the greeting and the same bytes back.
func wantEcho(t *testing.T, conn net.Conn, size int) {
	t.Helper()
	defer conn.Close()
	sent := bytes.Repeat([]byte("0123456789"), size/10)
	go func() {
		_, _ = conn.Write(sent)
		if stream, ok := conn.(*net.TCPConn); ok {
			_ = stream.CloseWrite()
		}
	}()
	check(t, conn.SetReadDeadline(time.Now().Add(patience)))
	reader := bufio.NewReaderSize(conn, 1<<16)
	must(reader.ReadString('\n'))(t)
	var source io.Reader = reader // a stream must end, which shows that the half-close came through
	if _, isUDP := conn.(*net.UDPConn); isUDP {
		source = io.LimitReader(reader, int64(reader.Buffered()))
	}
	if got := must(io.ReadAll(source))(t); !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes back, want the %d that were sent", len(got), len(sent))
	}
}

func TestPodsSeeTheOutsideAsItIs(t *testing.T) {
	l := newLab(t)
	l.startProxies()
	out, pod := l.outside(), l.pod("pod", l.nodes[0])
	_, stop := l.startEgress(out)
	for _, from := range []place{pod, l.nodes[1].place, l.gateway()} {
		for _, network := range transports() {
			l.wantAnswer(from, network, server, out, out.addr)
		}
		for address, want := range map[string]error{closedPort: unix.ECONNREFUSED, deadHost: unix.EHOSTUNREACH, noRoute: unix.ENETUNREACH} {
			if _, err := from.dial("tcp4", address, patience); !errors.Is(err, want) {
				t.Errorf("%s dials %s: got %v, want %v", from.name, address, err, want)
			}
		}
	}
	if _, err := pod.dial("tcp4", mute, silence); !os.IsTimeout(err) {
		t.Errorf("a host that does not answer: %v", err)
	}
	wantEcho(t, must(pod.dial("tcp4", server, patience))(t), 5_000_000)
	wantEcho(t, must(pod.dial("udp4", server, patience))(t), 30_000) // in fragments

	stop()
	l.startEgress(out)
	for _, network := range transports() {
		l.wantAnswer(pod, network, server, out, out.addr)
	}
}

func TestAServiceCanLeadOutside(t *testing.T) {
	l := newLab(t)
	l.startProxies()
	l.startProxy(&labNode{place: place{ns: l.fabric.NS()}})
	out, pod := l.outside(), l.pod("pod", l.nodes[0])
	l.setService(service("web", "10.96.1.1"))
	l.setEndpoints("web", out)
	l.startEgress(out)
	for _, from := range []place{pod, l.gateway()} {
		for _, network := range transports() {
			l.wantAnswer(from, network, web, out, out.addr)
		}
	}
	l.setEndpoints("web", place{addr: netip.MustParseAddrPort(deadHost).Addr()})
	for _, from := range []place{pod, l.gateway()} {
		l.wantError(from, "tcp4", web, unix.EHOSTUNREACH)
	}
}

func TestManyConnectionsGoOutAtOnce(t *testing.T) {
	l := newLab(t)
	out, pod := l.outside(), l.pod("pod", l.nodes[0])
	l.startEgress(out)
	l.wantAnswer(pod, "tcp4", server, out, out.addr)
	var clients sync.WaitGroup
	for range 30 {
		clients.Go(func() {
			for i := range 80 { // more UDP flows in all than the relay keeps
				if _, err := pod.ask(transports()[i%2], server); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
}

func TestTheClustersOwnRangesNeverLeave(t *testing.T) {
	l := newLab(t)
	out, pod := l.outside(), l.pod("pod", l.nodes[0])
	dialled, _ := l.startEgress(out)
	l.wantAnswer(pod, "tcp4", server, out, out.addr)
	// No proxy runs on the node, so even the Service range reaches the fabric.
	for _, address := range []string{"10.244.9.9:8000", "10.243.9.9:8000", "10.96.9.9:8000", "240.0.0.9:8000", "0.0.0.1:8000"} {
		for _, network := range transports() {
			if got, err := pod.askWithin(network, address, silence); err == nil {
				t.Errorf("%s answered at %s", got.name, address)
			}
		}
		if _, left := dialled.Load(address); left {
			t.Errorf("%s was dialled outside", address)
		}
	}
}

func TestASealedClusterCarriesNothingOut(t *testing.T) {
	l := newLab(t)
	out, pod := l.outside(), l.pod("pod", l.nodes[0])
	_, stop := l.startEgress(out)
	l.wantAnswer(pod, "tcp4", server, out, out.addr)
	stop()
	check(t, egress.Seal(l.fabric.NS(), l.plan))
	l.echo(l.gateway(), ":8000") // the fabric must not stand in for the outside either
	for range 20 {
		for _, from := range []place{pod, l.gateway()} {
			if got, err := from.ask("tcp4", server); !errors.Is(err, unix.ENETUNREACH) {
				t.Fatalf("%s: %v, %v", from.name, got, err)
			}
		}
	}
	l.wantError(pod, "udp4", server, os.ErrDeadlineExceeded) // Linux does not report this error to a UDP socket
}
