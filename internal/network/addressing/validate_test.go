package addressing

import (
	"net/netip"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		pods, services string
		nodes          int
		want           string
	}{
		{"10.244.0.0/16", "10.96.0.0/16", 256, ""},
		{"10.244.0.0/16", "10.96.0.0/16", 257, "a cluster of 257 needs a /15"},
		{"192.168.0.0/24", "10.96.0.0/28", 1, ""},
		{"192.168.0.0/22", "10.96.0.0/12", 4, ""},
		{"192.168.0.0/23", "10.96.0.0/16", 3, "the pod range 192.168.0.0/23 is too small"},
		{"192.168.0.0/25", "10.96.0.0/16", 1, "needs a /24"},
		{"10.244.0.0/16", "10.96.0.0/29", 1, "the Service range 10.96.0.0/29 is too small"},
		{"10.244.0.0/16", "10.96.0.0/11", 1, "too large"},
		{"10.96.0.0/12", "10.100.0.0/16", 1, "the pod range 10.96.0.0/12 overlaps the Service range 10.100.0.0/16"},
		{"10.240.0.0/12", "10.96.0.0/16", 1, "overlaps the node range"},
		{"10.244.1.0/16", "10.96.0.0/16", 1, "write 10.244.0.0/16"},
		{"127.1.0.0/16", "10.96.0.0/16", 1, "loopback"},
		{"10.244.0.0/16", "240.0.0.0/16", 1, "reserved"},
		{"fd00::/56", "10.96.0.0/16", 1, "not IPv4"},
	} {
		plan := Default()
		plan.Pods, plan.Services = netip.MustParsePrefix(c.pods), netip.MustParsePrefix(c.services)
		err := plan.Validate(c.nodes)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s, %s, %d nodes: got %v, want %q", c.pods, c.services, c.nodes, err, c.want)
		}
		if err == nil && (!plan.Services.Contains(plan.DNS()) || !plan.Pods.Contains(plan.PodRange(c.nodes-1).Addr())) {
			t.Errorf("%s, %s: accepted, but an address lies outside its range", c.pods, c.services)
		}
	}
}
