package proxy

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/coracle/coracle/internal/network/nft"
)

const (
	tablePrefix    = "coracle-services-"
	masqueradeMark = 0x4000
	// elsewhere stands in the place of a count for Backends.Elsewhere.
	elsewhere = math.MaxUint32
	// rememberedClients bounds the memory that session affinity takes.
	rememberedClients = 1 << 16
	// A transaction and its answers must fit the socket buffers that a user without root gets.
	slotsPerCommit = 500
	rulesPerCommit = 16
)

// ruleset is the proxy's nftables table.
//
// The kernel checks a whole table again whenever a rule or a jump is added, so
// a Service is only data here. One map gives a frontend's number of endpoints,
// which leads to a chain that draws a slot below that number, and a second map
// gives the slot's endpoint. Services of one size share the chain. Only session
// affinity needs rules of its own.
//
// After an error the table's state is unknown, and the caller builds a new one.
type ruleset struct {
	config   Config
	table    *nft.Table
	clients  nft.Set // (client, endpoint) pairs, for session affinity
	everyone *layer
	outside  *layer
	serial   int // numbers the affinity chains
}

// layer holds the frontends for one kind of client.
type layer struct {
	name    string
	counts  nft.Set // frontend → number of endpoints
	pickers nft.Set // number of endpoints → chain
	slots   nft.Set // frontend, slot → endpoint
	sticky  nft.Set // frontend → chain, for session affinity

	sizes     map[uint32]bool // the numbers in pickers
	installed map[Frontend]installed
}

type installed struct {
	Backends
	chain string // set if the frontend is in sticky
}

// newRuleset starts a table that no packet enters before activate.
func newRuleset(config Config) (*ruleset, error) {
	table, err := nft.Open(config.NS, tablePrefix+strings.ToLower(rand.Text()[:8]))
	if err != nil {
		return nil, err
	}
	r := &ruleset{config: config, table: table}
	r.clients = table.Memory("clients", nft.Tuple(nft.AddrType, nft.NumberType), rememberedClients)
	table.Chain("refuse", nft.Reset(), nft.Reject(nft.PortUnreachable))
	table.Chain("ignore", nft.Drop())
	r.everyone, r.outside = r.newLayer("everyone"), r.newLayer("outside")
	return r, nil
}

func (r *ruleset) newLayer(name string) *layer {
	l := &layer{
		name:      name,
		counts:    r.table.Map(name+"-counts", nft.DestinationType(), nft.NumberType),
		pickers:   r.table.Map(name+"-pickers", nft.NumberType, nft.VerdictType),
		slots:     r.table.Map(name+"-slots", nft.Tuple(nft.AddrType, nft.ProtocolType, nft.PortType, nft.NumberType), nft.TargetType()),
		sticky:    r.table.Map(name+"-sticky", nft.DestinationType(), nft.VerdictType),
		sizes:     map[uint32]bool{0: true, elsewhere: true},
		installed: map[Frontend]installed{},
	}
	l.pickers.Add(
		nft.Element{Key: nft.Number(0), VerdictData: nft.GoTo("refuse")},
		nft.Element{Key: nft.Number(elsewhere), VerdictData: nft.GoTo("ignore")})
	r.table.Chain(name,
		nft.All(nft.LoadDestination(), l.sticky.Find()),
		nft.All(nft.LoadDestination(), l.counts.Find(), nft.ValueAsKey(), l.pickers.Find()))
	return l
}

// activate puts the table in place of any earlier one, with no gap between them.
func (r *ruleset) activate() error {
	services := r.config.Services
	r.table.Chain("services",
		// The answer from an endpoint on another node has to come back through this one.
		nft.All(nft.NotIn(nft.DestAddr, services), nft.LoadDestination(), r.everyone.counts.Has(), nft.SetMark(masqueradeMark)),
		nft.Jump(r.everyone.name),
		nft.All(nft.In(nft.DestAddr, services), nft.Jump("refuse")))
	// Untracked, DNS escapes all NAT, a pod's host port 53 included, and leaves no flows behind.
	r.table.Chain("dns",
		nft.All(nft.Is(nft.DestAddr, nft.Addr(r.config.DNS)), nft.Untrack()),
		nft.All(nft.Is(nft.SourceAddr, nft.Addr(r.config.DNS)), nft.Untrack()))
	var arriving []nft.Rule
	if r.config.Pods.IsValid() {
		arriving = append(arriving, nft.All(nft.NotIn(nft.SourceAddr, r.config.Pods), nft.Jump(r.outside.name)))
	}
	if err := r.table.Commit(); err != nil {
		return err
	}
	r.table.Hook("arriving-raw", nft.ArrivingRaw, nft.Jump("dns"))
	r.table.Hook("output-raw", nft.OutputRaw, nft.Jump("dns"))
	r.table.Hook("arriving", nft.ArrivingNAT, append(arriving, nft.Jump("services"))...)
	r.table.Hook("output", nft.OutputNAT, nft.Jump("services"))
	// The mark is cleared, or a tunnel's outer packet would inherit it and be masqueraded too.
	r.table.Hook("leaving", nft.LeavingNAT, nft.All(nft.HasMark(masqueradeMark), nft.SetMark(0), nft.Masquerade()))
	r.table.DeleteOthers(func(name string) bool { return strings.HasPrefix(name, tablePrefix) })
	return r.table.Commit()
}

func (r *ruleset) layer(f Frontend) *layer {
	if f.FromOutside {
		return r.outside
	}
	return r.everyone
}

// current returns what a frontend leads to now.
func (r *ruleset) current(f Frontend) (Backends, bool) {
	now, ok := r.layer(f).installed[f]
	return now.Backends, ok
}

// set changes one frontend; nil removes it. A small change is one transaction.
// A large one fills slots before it raises the count, and lowers the count
// before it empties them, so that every slot that can be drawn has an endpoint.
func (r *ruleset) set(f Frontend, to *Backends) error {
	l, key := r.layer(f), nft.Destination(nft.ProtocolNumber(string(f.Protocol)), f.Address)
	old, existed := l.installed[f]
	var next installed
	if to != nil {
		next.Backends = *to
	}
	if err := r.fillSlots(l, key, old.Endpoints, next.Endpoints); err != nil {
		return err
	}
	if next.Affinity > 0 && len(next.Endpoints) > 0 {
		var err error
		if next.chain, err = r.addStickyChain(next.Backends); err != nil {
			return err
		}
	}
	if existed {
		l.counts.Delete(key)
	}
	if old.chain != "" {
		l.sticky.Delete(key)
		r.table.DeleteChain(old.chain)
	}
	if next.chain != "" {
		l.sticky.Add(nft.Element{Key: key, VerdictData: nft.GoTo(next.chain)})
	}
	if delete(l.installed, f); to != nil {
		l.counts.Add(nft.Element{Key: key, Val: nft.Number(r.picker(l, *to))})
		l.installed[f] = next
	}
	return r.emptySlots(l, key, len(next.Endpoints), len(old.Endpoints))
}

func slotKey(frontend []byte, slot int) []byte { return nft.Fields(frontend, nft.Number(uint32(slot))) }

func (r *ruleset) fillSlots(l *layer, frontend []byte, old, next []netip.AddrPort) error {
	var replaced [][]byte
	var added []nft.Element
	for i, endpoint := range next {
		if i < len(old) {
			if old[i] == endpoint {
				continue
			}
			replaced = append(replaced, slotKey(frontend, i))
		}
		if added = append(added, nft.Element{Key: slotKey(frontend, i), Val: nft.Target(endpoint)}); len(added) < slotsPerCommit {
			continue
		}
		l.slots.Delete(replaced...)
		l.slots.Add(added...)
		if err := r.table.Commit(); err != nil {
			return err
		}
		replaced, added = nil, nil
	}
	l.slots.Delete(replaced...)
	l.slots.Add(added...)
	return nil
}

// emptySlots also commits what came before it.
func (r *ruleset) emptySlots(l *layer, frontend []byte, from, to int) error {
	var keys [][]byte
	for i := from; i < to; i++ {
		keys = append(keys, slotKey(frontend, i))
	}
	for some := range slices.Chunk(keys, slotsPerCommit) {
		l.slots.Delete(some...)
		if err := r.table.Commit(); err != nil {
			return err
		}
	}
	return r.table.Commit()
}

// picker makes sure of a chain for this number of endpoints, and returns its key.
func (r *ruleset) picker(l *layer, b Backends) uint32 {
	size := uint32(len(b.Endpoints))
	if b.Elsewhere {
		size = elsewhere
	}
	if !l.sizes[size] {
		l.sizes[size] = true
		name := fmt.Sprintf("%s-pick-%d", l.name, size)
		pick := func(below uint32) nft.Rule {
			return nft.All(nft.Load(nft.DestAddr, nft.Transport, nft.DestPort, nft.Random(below)), l.slots.Find(), nft.DNAT())
		}
		// The second rule serves a packet that read the count just before it was lowered.
		r.table.Chain(name, pick(size), pick(1))
		l.pickers.Add(nft.Element{Key: nft.Number(size), VerdictData: nft.GoTo(name)})
	}
	return size
}

// addStickyChain sends a client to the endpoint that remembers it, or else to a random one.
func (r *ruleset) addStickyChain(b Backends) (name string, err error) {
	var known, drawn []nft.Rule
	for i, endpoint := range b.Endpoints {
		client := nft.Load(nft.SourceAddr, nft.Constant(endpointID(b.Port, endpoint)))
		send := nft.All(client, r.clients.Remember(b.Affinity), nft.LoadTarget(endpoint), nft.DNAT())
		known = append(known, nft.All(client, r.clients.Has(), send))
		drawn = append(drawn, nft.All(nft.Is(nft.Random(uint32(len(b.Endpoints)-i)), nft.Number(0)), send))
	}
	whenMemoryIsFull := nft.All(nft.LoadTarget(b.Endpoints[0]), nft.DNAT())

	r.serial++
	name = fmt.Sprintf("sticky-%d", r.serial)
	r.table.Chain(name)
	for some := range slices.Chunk(append(slices.Concat(known, drawn), whenMemoryIsFull), rulesPerCommit) {
		r.table.Append(name, some...)
		if err := r.table.Commit(); err != nil {
			return "", err
		}
	}
	return name, nil
}

// endpointID is the same for all frontends of a Service's port, so that a client
// reaches one pod whichever address it uses, and different for other Services.
func endpointID(port string, endpoint netip.AddrPort) []byte {
	return nft.Number(crc32.ChecksumIEEE(endpoint.AppendTo([]byte(port + " "))))
}
