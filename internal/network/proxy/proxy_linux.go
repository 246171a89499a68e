package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/catalog"
	"github.com/coracle/coracle/internal/network/conntrack"
	"github.com/coracle/coracle/internal/network/iface"
)

// Config says where a proxy runs.
type Config struct {
	// NS is the network namespace, if it is not the process's own.
	NS *os.File
	// Node, its Address and its Pods range are unset outside a node.
	Node    string
	Address netip.Addr
	Pods    netip.Prefix
	// Services is the range of cluster IPs. The proxy leaves one of them, DNS, alone.
	Services netip.Prefix
	DNS      netip.Addr
}

// everything is the key that asks for a look at every Service.
var everything = controller.Key{}

// Proxy keeps a network namespace's rules in step with a catalog. The rules
// stay in force when it stops.
type Proxy struct {
	config  Config
	catalog *catalog.Catalog
	loop    *controller.Loop
	zone    atomic.Pointer[string]
	ready   chan struct{}
	isReady func()

	// The loop's one worker owns the rest.
	rules  *ruleset // nil before the first build, and after an error
	routes map[controller.Key][]Frontend
	claims map[Frontend]map[controller.Key]Backends
	health healthChecks
}

// New makes a proxy. Call it before the catalog runs.
func New(config Config, services *catalog.Catalog) *Proxy {
	p := &Proxy{config: config, catalog: services, ready: make(chan struct{})}
	p.isReady = sync.OnceFunc(func() { close(p.ready) })
	p.health = healthChecks{listen: p.listen, byService: map[controller.Key]*healthCheck{}}
	p.loop = controller.NewLoop("service-proxy", 1, p.sync)
	services.WatchServices(p.loop)
	services.WatchEndpoints(p.loop)
	p.SetZone("")
	return p
}

// Ready is closed once every Service that existed at the start works.
func (p *Proxy) Ready() <-chan struct{} { return p.ready }

// SetZone tells the proxy its node's zone.
func (p *Proxy) SetZone(zone string) {
	if old := p.zone.Swap(&zone); old == nil || *old != zone {
		p.loop.Add(everything)
	}
}

// Run works until ctx ends.
func (p *Proxy) Run(ctx context.Context) error {
	defer p.health.close()
	return errors.Join(p.loop.Run(ctx), p.dropRules())
}

func (p *Proxy) place() Place {
	return Place{Node: p.config.Node, Zone: *p.zone.Load(), Address: p.config.Address}
}

func (p *Proxy) sync(_ context.Context, key controller.Key) (time.Time, error) {
	var err error
	switch {
	case p.rules == nil:
		err = p.rebuild()
	case key == everything:
		for _, key := range p.catalog.Keys() {
			p.loop.Add(key)
		}
	default:
		err = p.update(key)
	}
	if err != nil {
		return time.Time{}, errors.Join(err, p.dropRules())
	}
	p.isReady()
	return time.Time{}, p.health.update(p.place(), key, p.catalog.Service(key), p.catalog.Slices(key))
}

func (p *Proxy) listen(at netip.AddrPort) (listener net.Listener, err error) {
	err = netns.DoIn(p.config.NS, func() error {
		listener, err = net.Listen("tcp4", at.String())
		return err
	})
	return listener, err
}

func (p *Proxy) dropRules() error {
	if p.rules == nil {
		return nil
	}
	table := p.rules.table
	p.rules = nil
	return table.Close()
}

// rebuild fills a new table while the old one, perhaps an earlier process's, still serves.
func (p *Proxy) rebuild() (err error) {
	if p.rules, err = newRuleset(p.config); err != nil {
		return err
	}
	p.routes, p.claims = map[controller.Key][]Frontend{}, map[Frontend]map[controller.Key]Backends{}
	if err := p.rules.table.Commit(); err != nil {
		return err
	}
	udp := map[netip.AddrPort]bool{}
	for _, key := range p.catalog.Keys() {
		if err := p.install(key, udp); err != nil {
			return err
		}
	}
	// An earlier table may have led flows to endpoints that have gone since. DNS leaves no flows.
	for f := range p.claims {
		if f.Protocol == corev1.ProtocolUDP && f.Address.Addr() != p.config.DNS {
			udp[f.Address] = true
		}
	}
	if err := p.rules.activate(); err != nil {
		return err
	}
	// A strict tracker calls a late packet invalid and passes it on without NAT, and the
	// client then resets a healthy connection. The rules have loaded the tracker's module.
	err = netns.DoIn(p.config.NS, func() error {
		return iface.Sysctls(map[string]string{"netfilter/nf_conntrack_tcp_be_liberal": "1"})
	})
	return errors.Join(err, p.clearFlows(udp))
}

func (p *Proxy) update(key controller.Key) error {
	udp := map[netip.AddrPort]bool{}
	if err := p.install(key, udp); err != nil {
		return err
	}
	return p.clearFlows(udp)
}

// install writes one Service's changes, and adds to udp the addresses whose flows may now be stale.
func (p *Proxy) install(key controller.Key, udp map[netip.AddrPort]bool) error {
	for _, f := range p.claim(key, Routes(p.place(), p.catalog.Service(key), p.catalog.Slices(key))) {
		want := p.winner(f)
		have, exists := p.rules.current(f)
		if want == nil && !exists || want != nil && exists && want.equal(have) {
			continue
		}
		if err := p.rules.set(f, want); err != nil {
			return err
		}
		// A flow to a new cluster IP was refused until now, and left no trace.
		if f.Protocol == corev1.ProtocolUDP && (len(have.Endpoints) > 0 || !exists && !p.config.Services.Contains(f.Address.Addr())) {
			udp[f.Address] = true
		}
	}
	return nil
}

// claim records a Service's routes, and returns the frontends that it has or had.
// Two Services can want one frontend: they share an external IP, or one took
// over the other's port and the news of it came first.
func (p *Proxy) claim(key controller.Key, routes map[Frontend]Backends) []Frontend {
	had := p.routes[key]
	for _, f := range had {
		if delete(p.claims[f], key); len(p.claims[f]) == 0 {
			delete(p.claims, f)
		}
	}
	delete(p.routes, key)
	for f, backends := range routes {
		if p.claims[f] == nil {
			p.claims[f] = map[controller.Key]Backends{}
		}
		p.claims[f][key] = backends
		p.routes[key] = append(p.routes[key], f)
	}
	return slices.Concat(p.routes[key], had)
}

// winner picks the same Service on every node. It returns nil if none wants the frontend.
func (p *Proxy) winner(f Frontend) *Backends {
	var first *Backends
	for _, backends := range p.claims[f] {
		if first == nil || backends.Port < first.Port {
			first = &backends
		}
	}
	return first
}

func (p *Proxy) clearFlows(changed map[netip.AddrPort]bool) error {
	if len(changed) == 0 {
		return nil
	}
	leadsTo := func(f Frontend, target netip.AddrPort) bool {
		backends, _ := p.rules.current(f)
		_, found := slices.BinarySearchFunc(backends.Endpoints, target, netip.AddrPort.Compare)
		return found
	}
	return netns.DoIn(p.config.NS, func() error {
		return conntrack.ClearUDP(func(sentTo, target netip.AddrPort) bool {
			return changed[sentTo] &&
				!leadsTo(Frontend{Protocol: corev1.ProtocolUDP, Address: sentTo}, target) &&
				!leadsTo(Frontend{Protocol: corev1.ProtocolUDP, Address: sentTo, FromOutside: true}, target)
		})
	})
}
