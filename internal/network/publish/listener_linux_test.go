package publish

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/testenv"
)

func TestAPrivilegedPortGetsItsUsualStandIn(t *testing.T) {
	testenv.NeedRoot(t)
	ns, err := netns.New()
	if err != nil {
		t.Fatal(err)
	}
	defer ns.Close()
	w := want{kind: LoadBalancer, protocol: corev1.ProtocolTCP, scheme: "http", listen: netip.MustParseAddrPort("127.1.2.3:80")}
	var first, second listener
	err = netns.Do(ns, func() error {
		if _, err := iface.Up("lo"); err != nil {
			return err
		}
		// Capabilities belong to a thread, and this one ends with the call.
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]); err != nil {
			return err
		}
		first, second = open(w), open(w)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	defer first.close()
	defer second.close()
	if first.URL != "http://127.1.2.3:8080" || first.Problem != "127.1.2.3:80/TCP needs privileges on this machine" {
		t.Errorf("got %+v", first.Port)
	}
	if second.socket == nil || second.Address == first.Address {
		t.Errorf("with the stand-in taken too, got %+v", second.Port)
	}
}

func TestSCTPIsNamedAsUnpublished(t *testing.T) {
	got := open(want{protocol: corev1.ProtocolSCTP, listen: netip.MustParseAddrPort("127.0.0.1:30000")})
	if got.URL != "" || got.Problem != "127.0.0.1:30000/SCTP cannot be opened: only TCP and UDP are published" {
		t.Errorf("got %+v", got.Port)
	}
}

func TestScheme(t *testing.T) {
	for want, port := range map[string]corev1.ServicePort{
		"http":  {Protocol: corev1.ProtocolTCP, Port: 443, AppProtocol: ptr.To("kubernetes.io/h2c")},
		"https": {Protocol: corev1.ProtocolTCP, Name: "https-admin", Port: 9000},
		"tcp":   {Protocol: corev1.ProtocolTCP, Port: 5432, AppProtocol: ptr.To("postgresql")},
		"udp":   {Protocol: corev1.ProtocolUDP, Port: 443},
	} {
		if got := scheme(port); got != want {
			t.Errorf("%+v: got %s, want %s", port, got, want)
		}
	}
}
