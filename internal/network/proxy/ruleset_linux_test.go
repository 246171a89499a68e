package proxy

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/testenv"
)

// BenchmarkChangeOneService is the kernel's part of adding an endpoint and removing it again.
func BenchmarkChangeOneService(b *testing.B) {
	testenv.NeedRoot(b)
	check := func(b *testing.B, err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	plan := addressing.Default()
	backends := func(n int) *Backends {
		var to Backends
		for i := range n {
			to.Endpoints = append(to.Endpoints, netip.AddrPortFrom(plan.PodRange(i).Addr(), 8000))
		}
		return &to
	}
	for _, services := range []int{20, 2000, 20000} {
		b.Run(fmt.Sprint("among-", services), func(b *testing.B) {
			ns, err := netns.New()
			check(b, err)
			defer ns.Close()
			rules, err := newRuleset(Config{NS: ns, Services: plan.Services, DNS: plan.DNS()})
			check(b, err)
			defer rules.table.Close()
			check(b, rules.activate())
			f := Frontend{Protocol: corev1.ProtocolTCP, Address: netip.AddrPortFrom(plan.DNS(), 80)}
			for range services {
				f.Address = netip.AddrPortFrom(f.Address.Addr().Next(), 80)
				check(b, rules.set(f, backends(2)))
			}
			for b.Loop() {
				check(b, rules.set(f, backends(3)))
				check(b, rules.set(f, backends(2)))
			}
		})
	}
}
