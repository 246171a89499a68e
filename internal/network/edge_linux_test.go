package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/coracle/coracle/internal/network/edge"
	"github.com/coracle/coracle/internal/network/publish"
	"github.com/coracle/coracle/internal/testenv"
)

// user is the network that the test itself runs in.
func user() place { return place{name: "the user"} }

func (l *lab) startEdge(mappings ...publish.Mapping) (e *edge.Edge, runDir string) {
	runDir = l.TempDir()
	e = must(edge.New(edge.Config{Fabric: l.fabric.NS(), Plan: l.plan, Client: l.client, Offline: true, RunDir: runDir, Mappings: mappings}))(l)
	l.runWatching(e.Run)
	return e, runDir
}

// holdPort takes a TCP port on loopback.
func (l *lab) holdPort() (net.Listener, uint16) {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))(l)
	closeLater(l, listener)
	return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

func (l *lab) freePort() uint16 {
	listener, port := l.holdPort()
	check(l, listener.Close())
	return port
}

func (l *lab) wantPublished(runDir string, count int) (ports []publish.Port) {
	l.Helper()
	testenv.Eventually(l, fmt.Sprint(count, " ports are listed"), func() (err error) {
		if ports, err = publish.Read(runDir); err == nil && len(ports) != count {
			err = fmt.Errorf("got %v", ports)
		}
		return err
	})
	return ports
}

func balancer(ip string, port uint16) func(*corev1.Service) {
	return func(s *corev1.Service) {
		s.Spec.Type, s.Spec.Ports[0].Port, s.Spec.Ports[1].Port = corev1.ServiceTypeLoadBalancer, int32(port), int32(port)
		s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip}}
	}
}

func TestPortsArePublishedWhileTheirServiceExists(t *testing.T) {
	l := newLab(t)
	_, runDir := l.startEdge()
	a, port := l.pod("a", l.nodes[1]), l.freePort()
	l.setEndpoints("web", a)
	l.setService(service("web", "10.96.1.1", nodePort(int32(port)), balancer("127.3.2.1", port)))
	ports := l.wantPublished(runDir, 4)
	if want := fmt.Sprint("http://127.3.2.1:", port); ports[0].URL != want || ports[0].Kind != publish.LoadBalancer || ports[0].Target != "default/web" {
		t.Errorf("got %+v, want the URL %s", ports[0], want)
	}
	for _, published := range ports {
		network := strings.ToLower(published.Protocol) + "4"
		l.wantAnswer(user(), network, published.Address.String(), a, l.plan.Gateway())
		wantEcho(t, must(user().dial(network, published.Address.String(), patience))(t), 30_000)
	}
	// The control plane needs no node but the pod's own.
	check(t, l.fabric.SetCable(0, false))
	l.wantAnswer(l.gateway(), "tcp4", fmt.Sprint("10.96.1.1:", port), a, l.plan.Gateway())

	l.setEndpoints("web")
	l.wantError(user(), "tcp4", ports[0].Address.String(), unix.ECONNRESET)
	l.deleteService("web")
	l.wantPublished(runDir, 0)
	l.wantError(user(), "tcp4", ports[0].Address.String(), unix.ECONNREFUSED)
}

func TestATakenPortGetsAnEventAndAnAlternative(t *testing.T) {
	l := newLab(t)
	_, runDir := l.startEdge()
	a := l.pod("a", l.nodes[0])
	_, taken := l.holdPort()
	l.setEndpoints("web", a)
	l.setService(service("web", "10.96.1.1", nodePort(int32(taken))))
	port := l.wantPublished(runDir, 2)[0]
	if want := fmt.Sprintf("127.0.0.1:%d/TCP is in use on this machine", taken); port.Problem != want {
		t.Errorf("got the problem %q, want %q", port.Problem, want)
	}
	l.wantAnswer(user(), "tcp4", port.Address.String(), a, l.plan.Gateway())
	testenv.Eventually(t, "an event names the alternative", func() error {
		for _, action := range l.client.Actions() {
			if create, ok := action.(clienttesting.CreateAction); ok {
				if event, ok := create.GetObject().(*corev1.Event); ok && event.InvolvedObject.Name == "web" && strings.Contains(event.Message, port.URL) {
					return nil
				}
			}
		}
		return errors.New("no such event")
	})
}

func TestALoadBalancerKeepsToLoopbackAndItsSourceRanges(t *testing.T) {
	l := newLab(t)
	_, runDir := l.startEdge()
	a, port := l.pod("a", l.nodes[0]), l.freePort()
	l.setEndpoints("web", a)
	l.setService(service("wide", "10.96.1.2", balancer("0.0.0.0", port)))
	from := func(ranges ...string) *corev1.Service {
		return service("web", "10.96.1.1", balancer("127.3.2.2", port), func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = ranges })
	}
	l.setService(from("192.0.2.0/24", " 127.0.0.0/8"))
	address := fmt.Sprint("127.3.2.2:", port)
	l.wantAnswer(user(), "tcp4", address, a, l.plan.Gateway())
	if ports := l.wantPublished(runDir, 2); slices.ContainsFunc(ports, func(p publish.Port) bool { return p.Target != "default/web" }) {
		t.Errorf("published %v", ports)
	}
	l.setService(from("192.0.2.0/24"))
	l.wantError(user(), "tcp4", address, unix.ECONNRESET)
}

func TestAPortMappingReachesANodePortWithoutAClash(t *testing.T) {
	l := newLab(t)
	l.startProxies()
	a, port := l.pod("a", l.nodes[1]), l.freePort()
	listen := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)
	l.setEndpoints("web", a)
	l.setService(service("web", "10.96.1.1", nodePort(int32(port))))
	e, runDir := l.startEdge(publish.Mapping{Node: "node0", Protocol: corev1.ProtocolTCP, Listen: listen, To: netip.AddrPortFrom(l.nodes[0].addr, port)})
	l.wantAnswer(user(), "tcp4", listen.String(), a, l.nodes[0].addr)
	for _, published := range l.wantPublished(runDir, 3) {
		if published.Protocol == "TCP" && published.Address != listen {
			t.Errorf("got %+v", published)
		}
	}
	e.SetMappings(nil)
	l.wantPublished(runDir, 2)
	l.wantAnswer(user(), "tcp4", listen.String(), a, l.plan.Gateway())
}

func TestOfflineNamesFailAtOnce(t *testing.T) {
	l := newLab(t)
	l.startEdge()
	pod := l.pod("pod", l.nodes[0])
	for _, network := range transports() {
		testenv.Eventually(t, "the edge answers over "+network, func() error {
			conn, err := pod.dial(network, edge.Resolver(l.plan).String(), patience)
			if err != nil {
				return err
			}
			defer conn.Close()
			got, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion("example.test.", dns.TypeA), &dns.Conn{Conn: conn})
			if err == nil && got.Rcode != dns.RcodeNameError {
				t.Errorf("got %v", got)
			}
			return err
		})
	}
}
