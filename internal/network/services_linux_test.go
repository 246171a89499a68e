package network

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/network/podlink"
	"github.com/coracle/coracle/internal/testenv"
)

const web = "10.96.1.1:80"

func TestAClusterIPFollowsItsEndpoints(t *testing.T) {
	l := newLab(t)
	l.startProxies()
	a, b, client := l.pod("a", l.nodes[0]), l.pod("b", l.nodes[1]), l.pod("client", l.nodes[0])
	l.setService(service("web", "10.96.1.1"))
	l.setEndpoints("web", a, b)
	for _, network := range transports() {
		l.wantServers(client, network, web, "a", "b")
		l.wantServers(l.nodes[1].place, network, web, "a", "b")
		l.wantError(client, network, "10.96.1.1:81", unix.ECONNREFUSED)
		l.wantError(client, network, "10.96.1.2:80", unix.ECONNREFUSED)
	}

	l.setEndpoints("web", a)
	for _, network := range transports() {
		l.wantServers(client, network, web, "a")
		l.wantAnswer(client, network, web, a, client.addr)
		l.wantAnswer(b, network, web, a, b.addr)
		l.wantAnswer(a, network, web, a, netip.MustParseAddr("10.244.0.1")) // its own Service
	}

	l.setEndpoints("web")
	for _, network := range transports() {
		l.wantError(client, network, web, unix.ECONNREFUSED)
		l.wantError(l.nodes[0].place, "tcp4", web, unix.ECONNREFUSED)
	}
	for range 50 { // no rate limit holds a refusal back
		if _, err := client.ask("udp4", web); !errors.Is(err, unix.ECONNREFUSED) {
			t.Fatal(err)
		}
	}

	l.setEndpoints("web", b)
	l.wantServers(client, "tcp4", web, "b")
	l.deleteService("web")
	l.wantError(client, "tcp4", web, unix.ECONNREFUSED)
}

func TestAUDPFlowLeavesAnEndpointThatHasGone(t *testing.T) {
	l := newLab(t)
	l.startProxies()
	a, b, client := l.pod("a", l.nodes[0]), l.pod("b", l.nodes[1]), l.pod("client", l.nodes[0])
	var flows []net.Conn
	for _, address := range []string{web, at(l.nodes[1].addr, 30080)} {
		flow := must(client.dial("udp4", address, patience))(t)
		closeLater(t, flow)
		if got, err := exchange(flow, patience); !errors.Is(err, unix.ECONNREFUSED) {
			t.Fatalf("before the Service exists: %v, %v", got, err)
		}
		flows = append(flows, flow)
	}
	l.setService(service("web", "10.96.1.1", nodePort(30080)))
	for _, pod := range []place{a, b, a} {
		l.setEndpoints("web", pod)
		for _, flow := range flows {
			testenv.Eventually(t, "the flow reaches "+pod.name, func() error {
				if got, err := exchange(flow, silence); got.name != pod.name {
					return fmt.Errorf("got %v, %v", got, err)
				}
				return nil
			})
		}
	}
}

func TestNodePortsAndTrafficPolicies(t *testing.T) {
	l := newLab(t)
	l.startProxies()
	with, without := l.nodes[0], l.nodes[1]
	a, near, far := l.pod("a", with), l.pod("near", with), l.pod("far", without)
	l.setEndpoints("web", a)
	l.setService(service("web", "10.96.1.1", nodePort(30080), func(s *corev1.Service) { s.Spec.ExternalIPs = []string{"192.0.2.7"} }))
	for _, network := range transports() {
		l.wantAnswer(l.gateway(), network, at(without.addr, 30080), a, without.addr)
		l.wantAnswer(near, network, at(without.addr, 30080), a, without.addr)
		l.wantAnswer(far, network, "192.0.2.7:80", a, without.addr)
	}

	l.setService(service("web", "10.96.1.1", nodePort(30080), func(s *corev1.Service) {
		s.Spec.ExternalTrafficPolicy, s.Spec.HealthCheckNodePort = corev1.ServiceExternalTrafficPolicyLocal, 30999
		s.Spec.InternalTrafficPolicy = ptr.To(corev1.ServiceInternalTrafficPolicyLocal)
	}))
	for _, network := range transports() {
		l.wantAnswer(l.gateway(), network, at(with.addr, 30080), a, l.plan.Gateway())
		l.wantError(l.gateway(), network, at(without.addr, 30080), os.ErrDeadlineExceeded)
		l.wantAnswer(far, network, at(without.addr, 30080), a, without.addr) // the node's own pods are not outside
		l.wantAnswer(near, network, web, a, near.addr)
		l.wantError(far, network, web, os.ErrDeadlineExceeded)
	}
	l.wantHealth(with, `200 {"localEndpoints":1,"service":{"name":"web","namespace":"default"}`)
	l.wantHealth(without, `503 {"localEndpoints":0,`)

	l.setEndpoints("web")
	l.wantError(l.gateway(), "tcp4", at(without.addr, 30080), unix.ECONNREFUSED)
	l.deleteService("web")
	l.wantError(l.gateway(), "tcp4", at(with.addr, 30999), unix.ECONNREFUSED)
}

func (l *lab) wantHealth(node *labNode, want string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
		return l.gateway().dial(network, address, patience)
	}}}
	testenv.Eventually(l, node.name+" reports its endpoints", func() error {
		response, err := client.Get("http://" + at(node.addr, 30999) + "/healthz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if got := fmt.Sprint(response.StatusCode, " ", string(body)); err != nil || !strings.HasPrefix(got, want) {
			return fmt.Errorf("got %s, %v", got, err)
		}
		return nil
	})
}

func sticky(seconds int32) func(*corev1.Service) {
	return func(s *corev1.Service) {
		s.Spec.SessionAffinity = corev1.ServiceAffinityClientIP
		s.Spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: &seconds}}
	}
}

func TestSessionAffinityHoldsWhileTheEndpointDoes(t *testing.T) {
	l := newLab(t)
	l.startProxies()
	var pods []place
	for i := range 12 {
		pods = append(pods, l.pod(fmt.Sprint("pod", i), l.nodes[i%2]))
	}
	client := l.pod("client", l.nodes[0])
	l.setService(service("web", "10.96.1.1", sticky(3600)))
	l.setEndpoints("web", pods[5])
	l.wantServers(client, "tcp4", web, "pod5")

	l.setEndpoints("web", pods...)
	testenv.Eventually(t, "a new client reaches another endpoint", func() error {
		if got, err := l.pod(rand.Text(), l.nodes[0]).ask("tcp4", web); err != nil || got.name == "pod5" {
			return fmt.Errorf("got %v, %v", got, err)
		}
		return nil
	})
	l.wantServers(client, "tcp4", web, "pod5")

	l.setEndpoints("web", pods[1])
	l.wantServers(client, "tcp4", web, "pod1")
	l.setService(service("web", "10.96.1.1"))
	l.setEndpoints("web", pods[1], pods[2])
	l.wantServers(client, "tcp4", web, "pod1", "pod2")
}

func TestSessionAffinityExpires(t *testing.T) {
	l := newLab(t)
	l.startProxy(l.nodes[0])
	a, b, client := l.pod("a", l.nodes[0]), l.pod("b", l.nodes[0]), l.pod("client", l.nodes[0])
	l.setService(service("web", "10.96.1.1", sticky(1)))
	l.setEndpoints("web", a)
	l.wantServers(client, "tcp4", web, "a")
	l.setEndpoints("web", a, b)
	testenv.Eventually(t, "a client that has been quiet is dealt anew", func() error {
		time.Sleep(1100 * time.Millisecond) // each connection starts the timeout again
		if got, err := client.ask("tcp4", web); got.name != "b" {
			return fmt.Errorf("got %v, %v", got, err)
		}
		return nil
	})
}

func TestServicesWorkThroughARestartOfTheProxy(t *testing.T) {
	l := newLab(t)
	node := l.nodes[0]
	a, client := l.pod("a", node), l.pod("client", node)
	for i, name := range []string{"web", "old"} {
		l.setService(service(name, fmt.Sprint("10.96.1.", i+1)))
		l.setEndpoints(name, a)
	}
	stop := l.startProxy(node)
	stop()
	l.deleteService("old")

	done, failure := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(failure)
		for range 20000 {
			if _, err := client.ask("tcp4", web); err != nil {
				failure <- err
				return
			}
			select {
			case <-done:
				return
			default:
			}
		}
	}()
	for range 3 {
		l.startProxy(node)()
	}
	close(done)
	check(t, <-failure)
	l.wantError(client, "tcp4", "10.96.1.2:80", unix.ECONNREFUSED)

	var tables []*nftables.Table
	check(t, netns.Do(node.ns, func() (err error) {
		tables, err = new(nftables.Conn).ListTables()
		return err
	}))
	if len(tables) != 2 {
		t.Errorf("%d tables are left; want the pods' and one for Services", len(tables))
	}
}

func TestAServiceWithThousandsOfEndpoints(t *testing.T) {
	l := newLab(t)
	l.startProxy(l.nodes[0])
	a, client := l.pod("a", l.nodes[0]), l.pod("client", l.nodes[0])
	var many []place
	for addr := netip.MustParseAddr("10.244.100.0"); len(many) < 5000; addr = addr.Next() {
		many = append(many, place{addr: addr})
	}
	l.setService(service("web", "10.96.1.1", nodePort(30080)))
	l.setEndpoints("web", many...)
	l.wantError(client, "tcp4", web, unix.EHOSTUNREACH)
	l.setEndpoints("web", a)
	l.wantServers(client, "tcp4", web, "a")
}

func TestTwoServicesWithOneExternalIP(t *testing.T) {
	l := newLab(t)
	l.startProxy(l.nodes[0])
	a, b, client := l.pod("a", l.nodes[0]), l.pod("b", l.nodes[0]), l.pod("client", l.nodes[0])
	for i, pod := range []place{b, a} {
		l.setEndpoints(pod.name, pod)
		l.setService(service(pod.name, fmt.Sprint("10.96.1.", i+1), func(s *corev1.Service) { s.Spec.ExternalIPs = []string{"192.0.2.7"} }))
		l.wantServers(client, "tcp4", "192.0.2.7:80", pod.name)
	}
	l.deleteService("a")
	l.wantServers(client, "tcp4", "192.0.2.7:80", "b")
}

func TestNeitherAServiceNorAHostPortTakesTheNodesDNS(t *testing.T) {
	l := newLab(t)
	node := l.nodes[0]
	check(t, netns.Do(node.ns, func() error {
		_, err := iface.Up("lo", l.plan.DNS())
		return err
	}))
	l.echo(node.place, at(l.plan.DNS(), 53))
	l.setService(service("kube-dns", l.plan.DNS().String(), func(s *corev1.Service) { s.Spec.Ports[0].Port, s.Spec.Ports[1].Port = 53, 53 }))
	l.startProxy(node)
	rival := l.pod("rival", node,
		podlink.HostPort{Protocol: "TCP", HostPort: 53, ContainerPort: echoPort},
		podlink.HostPort{Protocol: "UDP", HostPort: 53, ContainerPort: echoPort})
	client := l.pod("client", node)
	for _, network := range transports() {
		l.wantAnswer(client, network, at(node.addr, 53), rival, client.addr)
		l.wantAnswer(client, network, at(l.plan.DNS(), 53), node.place, client.addr)
		l.wantAnswer(node.place, network, at(l.plan.DNS(), 53), node.place, l.plan.DNS())
	}
}

func TestTheNftProgramCanListTheRules(t *testing.T) {
	l := newLab(t)
	program := testenv.NeedProgram(t, "nft")
	node, out := l.nodes[0], l.outside()
	a := l.pod("a", node, podlink.HostPort{Protocol: "TCP", HostPort: 81, ContainerPort: echoPort})
	l.setService(service("web", "10.96.1.1", sticky(60)))
	l.setEndpoints("web", a)
	l.startProxy(node)
	l.startEgress(out)
	l.wantServers(a, "tcp4", web, "a")
	l.wantServers(a, "tcp4", server, "outside")
	for ns, want := range map[*os.File]string{node.ns: "10.96.1.1 . tcp . 80", l.fabric.NS(): "tproxy"} {
		var text []byte
		err := netns.Do(ns, func() (err error) {
			text, err = exec.Command(program, "list", "ruleset").CombinedOutput()
			return err
		})
		if err != nil || !strings.Contains(string(text), want) {
			t.Errorf("got %v, want a listing with %q:\n%s", err, want, text)
		}
	}
}
