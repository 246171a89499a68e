package network

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/catalog"
	"github.com/coracle/coracle/internal/network/fabric"
	"github.com/coracle/coracle/internal/network/podlink"
	"github.com/coracle/coracle/internal/network/proxy"
	"github.com/coracle/coracle/internal/testenv"
)

const (
	// echoPort is where every pod of a lab answers, over TCP and UDP.
	echoPort = 8000
	// patience is for an answer that should come, and silence for one that should not.
	patience = 20 * time.Second
	silence  = 300 * time.Millisecond
)

// lab is a fabric with two nodes, and an API that is only a store.
type lab struct {
	*testing.T
	plan   addressing.Plan
	fabric *fabric.Fabric
	client *fake.Clientset
	nodes  []*labNode
}

type labNode struct {
	place
	index int
	links *podlink.Network
}

// place is a network namespace.
type place struct {
	name string
	ns   *os.File
	addr netip.Addr
	node string
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closeLater(t testing.TB, c io.Closer) { t.Cleanup(func() { _ = c.Close() }) }

func newNamespace(t testing.TB) *os.File {
	ns := must(netns.New())(t)
	closeLater(t, ns)
	return ns
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	testenv.NeedRoot(t)
	l := &lab{T: t, plan: addressing.Default(), client: fake.NewSimpleClientset()} // field management is slow, and of no use here
	l.fabric = must(fabric.New(l.plan))(t)
	closeLater(t, l.fabric)
	for i := range 2 {
		node := &labNode{index: i, place: place{name: fmt.Sprint("node", i), ns: newNamespace(t), addr: l.plan.Node(i)}}
		check(t, l.fabric.Plug(i, node.ns))
		l.openLinks(node)
		l.nodes = append(l.nodes, node)
	}
	return l
}

func (l *lab) gateway() place {
	return place{name: "fabric", ns: l.fabric.NS(), addr: l.plan.Gateway()}
}

func (l *lab) openLinks(node *labNode) {
	check(l, netns.Do(node.ns, func() (err error) {
		node.links, err = podlink.Open(l.plan.PodRange(node.index), 0)
		return err
	}))
	closeLater(l, node.links)
}

// run runs things until the test ends, or until stop.
func (l *lab) run(runs ...func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, run := range runs {
		running.Go(func() {
			if err := run(ctx); err != nil {
				l.Error(err)
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	l.Cleanup(stop)
	return stop
}

// watches counts the watches so far. The fake API loses changes made before a watch starts.
func (l *lab) watches() (n int) {
	for _, action := range l.client.Actions() {
		if action.GetVerb() == "watch" {
			n++
		}
	}
	return n
}

func (l *lab) runWatching(runs ...func(context.Context) error) (stop func()) {
	before := l.watches()
	stop = l.run(runs...)
	testenv.Eventually(l, "the catalog watches", func() error {
		if l.watches() < before+2 {
			return errors.New("not yet")
		}
		return nil
	})
	return stop
}

func (l *lab) startProxy(node *labNode) (stop func()) {
	services := must(catalog.New(l.client))(l)
	p := proxy.New(proxy.Config{
		NS: node.ns, Node: node.name, Address: node.addr, Pods: l.plan.PodRange(node.index), Services: l.plan.Services, DNS: l.plan.DNS(),
	}, services)
	stop = l.runWatching(services.Run, p.Run)
	select {
	case <-p.Ready():
	case <-time.After(patience):
		l.Fatal("the proxy never became ready")
	}
	return stop
}

func (l *lab) startProxies() {
	for _, node := range l.nodes {
		l.startProxy(node)
	}
}

// pod makes a pod that tells each client its own name and the client's address.
func (l *lab) pod(name string, node *labNode, ports ...podlink.HostPort) place {
	pod := place{name: name, ns: newNamespace(l), node: node.name}
	check(l, netns.Do(node.ns, func() (err error) {
		pod.addr, err = node.links.Attach(name, pod.ns, ports)
		return err
	}))
	l.echo(pod, fmt.Sprint(":", echoPort))
	return pod
}

// echo answers with a line of the place's name and the client's address, and then with what the client sent.
func (l *lab) echo(at place, address string) {
	var tcp net.Listener
	var udp net.PacketConn
	check(l, netns.Do(at.ns, func() (err error) {
		if tcp, err = net.Listen("tcp4", address); err == nil {
			udp, err = net.ListenPacket("udp4", address)
		}
		return err
	}))
	closeLater(l, tcp)
	closeLater(l, udp)
	greeting := func(client net.Addr) []byte {
		return fmt.Appendln(nil, at.name, netip.MustParseAddrPort(client.String()).Addr())
	}
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			go func() {
				defer conn.Close()
				_, _ = conn.Write(greeting(conn.RemoteAddr()))
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	go func() {
		data := make([]byte, 1<<16)
		for n, client, err := udp.ReadFrom(data); err == nil; n, client, err = udp.ReadFrom(data) {
			_, _ = udp.WriteTo(append(greeting(client), data[:n]...), client)
		}
	}()
}

// answer is who answered, and the address that they saw.
type answer struct{ name, saw string }

func (p place) dial(network, address string, timeout time.Duration) (conn net.Conn, err error) {
	err = netns.DoIn(p.ns, func() error {
		conn, err = net.DialTimeout(network, address, timeout)
		return err
	})
	return conn, err
}

func exchange(conn net.Conn, timeout time.Duration) (answer, error) {
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return answer{}, err
	}
	if _, isUDP := conn.(*net.UDPConn); isUDP {
		if _, err := conn.Write([]byte("?")); err != nil {
			return answer{}, err
		}
	}
	line, err := bufio.NewReader(conn).ReadString('\n')
	name, saw, _ := strings.Cut(strings.TrimSpace(line), " ")
	return answer{name, saw}, err
}

func (p place) askWithin(network, address string, timeout time.Duration) (answer, error) {
	conn, err := p.dial(network, address, timeout)
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	return exchange(conn, timeout)
}

func (p place) ask(network, address string) (answer, error) {
	return p.askWithin(network, address, patience)
}

func at(addr netip.Addr, port uint16) string { return netip.AddrPortFrom(addr, port).String() }

// wantAnswer waits until an address gives this answer.
func (l *lab) wantAnswer(from place, network, address string, server place, saw netip.Addr) {
	l.Helper()
	want := answer{server.name, saw.String()}
	testenv.Eventually(l, fmt.Sprintf("%s reaches %s over %s", from.name, address, network), func() error {
		if got, err := from.askWithin(network, address, time.Second); err != nil || got != want {
			return fmt.Errorf("got %v, %v; want %v", got, err, want)
		}
		return nil
	})
}

// wantServers waits until many connections reach these servers and no others.
func (l *lab) wantServers(from place, network, address string, names ...string) {
	l.Helper()
	testenv.Eventually(l, fmt.Sprintf("%s reaches %v at %s over %s", from.name, names, address, network), func() error {
		seen := map[string]bool{}
		for range 40 {
			got, err := from.askWithin(network, address, time.Second)
			if err != nil {
				return err
			}
			seen[got.name] = true
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, names) {
			return fmt.Errorf("reached %v", got)
		}
		return nil
	})
}

// wantError waits until an address fails in this way.
func (l *lab) wantError(from place, network, address string, want error) {
	l.Helper()
	testenv.Eventually(l, fmt.Sprintf("%s gets %q from %s over %s", from.name, want, address, network), func() error {
		got, err := from.askWithin(network, address, silence)
		if errors.Is(err, want) || errors.Is(want, os.ErrDeadlineExceeded) && os.IsTimeout(err) {
			return nil
		}
		return fmt.Errorf("got %v, %v", got, err)
	})
}

// service has port 80 over TCP and UDP.
func service(name, clusterIP string, edits ...func(*corev1.Service)) *corev1.Service {
	s := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.ServiceSpec{ClusterIP: clusterIP, Ports: []corev1.ServicePort{
			{Name: "tcp", Protocol: corev1.ProtocolTCP, Port: 80},
			{Name: "udp", Protocol: corev1.ProtocolUDP, Port: 80},
		}},
	}
	for _, edit := range edits {
		edit(s)
	}
	return s
}

func nodePort(port int32) func(*corev1.Service) {
	return func(s *corev1.Service) {
		s.Spec.Type, s.Spec.Ports[0].NodePort, s.Spec.Ports[1].NodePort = corev1.ServiceTypeNodePort, port, port
	}
}

func (l *lab) setService(s *corev1.Service) {
	client := l.client.CoreV1().Services(s.Namespace)
	_, err := client.Update(l.Context(), s, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(l.Context(), s, metav1.CreateOptions{})
	}
	check(l, err)
}

func (l *lab) deleteService(name string) {
	check(l, l.client.CoreV1().Services("default").Delete(l.Context(), name, metav1.DeleteOptions{}))
}

func (l *lab) setEndpoints(name string, pods ...place) {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{
			{Name: ptr.To("tcp"), Protocol: ptr.To(corev1.ProtocolTCP), Port: ptr.To[int32](echoPort)},
			{Name: ptr.To("udp"), Protocol: ptr.To(corev1.ProtocolUDP), Port: ptr.To[int32](echoPort)},
		},
	}
	for _, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{pod.addr.String()}, NodeName: &pod.node})
	}
	client := l.client.DiscoveryV1().EndpointSlices("default")
	_, err := client.Update(l.Context(), slice, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(l.Context(), slice, metav1.CreateOptions{})
	}
	check(l, err)
}

func transports() []string { return []string{"tcp4", "udp4"} }
