package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/podlink"
	"github.com/coracle/coracle/internal/network/redial"
)

func TestPodsReachEachOtherWithTheirOwnAddresses(t *testing.T) {
	l := newLab(t)
	a, b, far := l.pod("a", l.nodes[0]), l.pod("b", l.nodes[0]), l.pod("far", l.nodes[1])
	if a.addr.String() != "10.244.0.2" || far.addr.String() != "10.244.1.2" {
		t.Errorf("the nodes' first pods are at %s and %s", a.addr, far.addr)
	}
	for _, network := range transports() {
		l.wantAnswer(a, network, at(b.addr, echoPort), b, a.addr)
		l.wantAnswer(a, network, at(far.addr, echoPort), far, a.addr)
		l.wantAnswer(l.gateway(), network, at(far.addr, echoPort), far, l.plan.Gateway())
		l.wantAnswer(l.nodes[0].place, network, at(far.addr, echoPort), far, l.nodes[0].addr)
	}
	for _, nowhere := range []string{"10.244.0.99:80", "10.244.1.99:80", "10.244.77.1:80", "10.243.0.77:80"} {
		l.wantError(l.pod("for "+nowhere, l.nodes[0]), "tcp4", nowhere, unix.EHOSTUNREACH)
	}
}

func TestCablesArePulledAndReplaced(t *testing.T) {
	l := newLab(t)
	a, far, beside := l.pod("a", l.nodes[0]), l.pod("far", l.nodes[1]), l.pod("beside", l.nodes[1])

	check(t, l.fabric.SetCable(1, false))
	l.wantError(a, "tcp4", at(far.addr, echoPort), unix.EHOSTUNREACH)
	l.wantAnswer(beside, "tcp4", at(far.addr, echoPort), far, beside.addr)
	check(t, l.fabric.SetCable(1, true))
	l.wantAnswer(a, "tcp4", at(far.addr, echoPort), far, a.addr)

	rebooted := l.nodes[1]
	rebooted.ns = newNamespace(t)
	check(t, l.fabric.Plug(1, rebooted.ns))
	l.openLinks(rebooted)
	again := l.pod("again", rebooted)
	l.wantAnswer(a, "tcp4", at(far.addr, echoPort), again, a.addr)

	check(t, l.fabric.Unplug(1))
	check(t, l.fabric.Unplug(1))
	l.wantError(a, "tcp4", at(far.addr, echoPort), unix.EHOSTUNREACH)
}

func TestANodeNoticesAPulledCableAndDialsUntilItIsBack(t *testing.T) {
	l := newLab(t)
	node, api := l.nodes[0], at(l.plan.Gateway(), echoPort)
	l.echo(l.gateway(), api)
	dial := func(address string) (conn net.Conn, err error) {
		err = netns.Do(node.ns, func() error {
			conn, err = redial.Dial(t.Context(), "tcp4", address)
			return err
		})
		return conn, err
	}
	if _, err := dial(at(l.plan.Gateway(), 9)); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("a closed port: %v", err)
	}
	idle := must(dial(api))(t)
	closeLater(t, idle)
	must(exchange(idle, patience))(t)

	check(t, l.fabric.SetCable(0, false))
	dialled := make(chan error, 1)
	go func() {
		conn, err := dial(api)
		if err == nil {
			err = conn.Close()
		}
		dialled <- err
	}()
	if _, err := exchange(idle, time.Minute); !errors.Is(err, unix.ETIMEDOUT) && !errors.Is(err, unix.EHOSTUNREACH) {
		t.Errorf("an idle connection: %v", err)
	}
	check(t, l.fabric.SetCable(0, true))
	check(t, <-dialled)
}

func TestHostPortsOutliveTheAgentAndEndWithThePod(t *testing.T) {
	l := newLab(t)
	node := l.nodes[0]
	ports := []podlink.HostPort{
		{Protocol: "TCP", HostPort: 81, ContainerPort: echoPort},
		{Protocol: "UDP", HostPort: 81, ContainerPort: echoPort, HostIP: node.addr},
	}
	web, client := l.pod("web", node, ports...), l.pod("client", l.nodes[1])
	l.openLinks(node) // a new agent
	for _, network := range transports() {
		l.wantAnswer(client, network, at(node.addr, 81), web, client.addr)
		l.wantAnswer(node.place, network, at(node.addr, 81), web, node.addr)
		l.wantAnswer(web, network, at(node.addr, 81), web, netip.MustParseAddr("10.244.0.1"))
	}
	flow := must(client.dial("udp4", at(node.addr, 81), patience))(t)
	closeLater(t, flow)
	must(exchange(flow, patience))(t)

	for range 2 {
		check(t, netns.Do(node.ns, func() error { return node.links.Detach("web") }))
	}
	l.wantError(client, "tcp4", at(node.addr, 81), unix.ECONNREFUSED)

	next := l.pod("next", node, ports...)
	if next.addr == web.addr {
		t.Errorf("the new agent gave out %s, which is still in use", next.addr)
	}
	if got := must(exchange(flow, patience))(t); got.name != "next" {
		t.Errorf("the old UDP flow reaches %s", got.name)
	}
}

func TestAFullPodRangeIsNamed(t *testing.T) {
	l := newLab(t)
	node := l.nodes[0]
	attach := func(i int) error {
		ns := newNamespace(t)
		return netns.Do(node.ns, func() error {
			_, err := node.links.Attach(fmt.Sprint(i), ns, nil)
			return err
		})
	}
	for i := range 253 {
		check(t, attach(i))
	}
	if err := attach(253); err == nil || !strings.Contains(err.Error(), "no IP addresses available in range set: 10.244.0.1-10.244.0.254") {
		t.Errorf("pod 254: %v", err)
	}
}
