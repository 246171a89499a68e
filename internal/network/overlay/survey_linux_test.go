package overlay

import (
	"maps"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/iface"
)

func testConfig() Config {
	return Config{Plan: addressing.Default(), Address: netip.MustParseAddr("192.0.2.7"), Pods: netip.MustParsePrefix("10.244.3.0/24")}
}

func TestWhichRoutesClash(t *testing.T) {
	to := func(prefix string) *net.IPNet { return iface.Net(netip.MustParsePrefix(prefix)) }
	gateway := net.IP{192, 0, 2, 1}
	for name, c := range map[string]struct {
		route netlink.Route
		want  string
	}{
		"the default":            {netlink.Route{Gw: gateway}, ""},
		"a default with no hop":  {netlink.Route{Dst: to("0.0.0.0/0"), Scope: netlink.SCOPE_LINK, Protocol: unix.RTPROT_BOOT}, ""},
		"a VPN's summary":        {netlink.Route{Dst: to("10.0.0.0/8"), Gw: gateway}, ""},
		"a neighbouring range":   {netlink.Route{Dst: to("10.245.0.0/16"), Protocol: unix.RTPROT_KERNEL}, ""},
		"another node's pods":    {netlink.Route{Dst: to("10.244.1.0/24"), Gw: gateway, Protocol: routeOwner}, ""},
		"one of the node's pods": {netlink.Route{Dst: to("10.244.3.9/32"), Scope: netlink.SCOPE_LINK}, ""},
		"a wider local network":  {netlink.Route{Dst: to("10.128.0.0/9"), Protocol: unix.RTPROT_KERNEL}, "pod range 10.244.0.0/16 clashes with this machine's route to 10.128.0.0/9"},
		"the same range":         {netlink.Route{Dst: to("10.244.0.0/16"), Gw: gateway}, "route to 10.244.0.0/16"},
		"part of the pods":       {netlink.Route{Dst: to("10.244.9.0/24"), Gw: gateway}, "--pod-cidr"},
		"a host among them":      {netlink.Route{Dst: to("10.244.9.9/32"), Scope: netlink.SCOPE_LINK}, "--pod-cidr"},
		"part of the Services":   {netlink.Route{Dst: to("10.96.4.0/24"), Protocol: unix.RTPROT_KERNEL}, "--service-cidr"},
	} {
		err := findClash(testConfig(), []netlink.Route{c.route})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	inside := testConfig()
	inside.Address = netip.MustParseAddr("10.96.7.7")
	if err := findClash(inside, nil); err == nil || !strings.Contains(err.Error(), "holds this machine's address") {
		t.Errorf("an address in the Service range gave %v", err)
	}
}

func TestOnlyOtherNodesPodRangesAreRouted(t *testing.T) {
	var nodes []any
	for pods, address := range map[string]string{
		"10.244.1.0/24": "192.0.2.11", "10.244.3.0/24": "192.0.2.7", "10.244.4.0/24": "", "10.244.5.0/24": "2001:db8::1",
		"": "192.0.2.12", "198.51.100.0/24": "192.0.2.13", "10.244.128.0/17": "192.0.2.14",
	} {
		node, err := toPeer(&corev1.Node{Spec: corev1.NodeSpec{PodCIDR: pods}, Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeExternalIP, Address: "203.0.113.1"}, {Type: corev1.NodeInternalIP, Address: address},
		}}})
		if err != nil {
			t.Fatal(err)
		}
		nodes = append(nodes, node)
	}
	want := map[netip.Prefix]netip.Addr{netip.MustParsePrefix("10.244.1.0/24"): netip.MustParseAddr("192.0.2.11")}
	if got := (&Overlay{config: testConfig()}).reachable(nodes); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
