// Package nft is a small vocabulary for the IPv4 nftables rules that Coracle writes.
package nft

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"

	"github.com/coracle/coracle/internal/linux/netns"
)

// socketBuffer has room for a transaction's acknowledgements. Without root the
// kernel grants less, which is why callers keep transactions small.
const socketBuffer = 1 << 20

// Table gathers changes to one table, which Commit applies all at once.
// It is for one goroutine at a time.
type Table struct {
	conn  *nftables.Conn
	table *nftables.Table
	sets  uint32
	err   error
}

// Open makes the table if need be, in the network namespace ns, or in the
// calling thread's if ns is nil.
func Open(ns *os.File, name string) (*Table, error) {
	t := &Table{table: &nftables.Table{Family: nftables.TableFamilyIPv4, Name: name}}
	dial := func() (err error) {
		// Closing a socket waits for the kernel's grace period, so one is kept open.
		t.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
			return errors.Join(c.SetReadBuffer(socketBuffer), c.SetWriteBuffer(socketBuffer))
		}))
		return err
	}
	if err := netns.DoIn(ns, dial); err != nil {
		return nil, fmt.Errorf("reach nftables (it needs the kernel's nf_tables module): %w", err)
	}
	t.conn.AddTable(t.table)
	return t, nil
}

// Close leaves the rules in force.
func (t *Table) Close() error { return t.conn.CloseLasting() }

// Commit applies the changes gathered so far, or none of them.
func (t *Table) Commit() error {
	err := t.err
	if err == nil {
		err = t.conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("change nftables table %s: %w", t.table.Name, err)
	}
	return nil
}

// Exists says whether the kernel still has the table. Another program may have flushed every rule.
func (t *Table) Exists() (bool, error) {
	tables, err := t.conn.ListTablesOfFamily(t.table.Family)
	return slices.ContainsFunc(tables, func(other *nftables.Table) bool { return other.Name == t.table.Name }), err
}

// Delete deletes the table itself.
func (t *Table) Delete() { t.conn.DelTable(t.table) }

// Reset empties the table of chains and sets.
func (t *Table) Reset() {
	t.conn.DelTable(t.table)
	t.conn.AddTable(t.table)
}

// DeleteOthers deletes each other table whose name matches.
func (t *Table) DeleteOthers(matches func(name string) bool) {
	tables, err := t.conn.ListTablesOfFamily(t.table.Family)
	t.note(err)
	for _, other := range tables {
		if other.Name != t.table.Name && matches(other.Name) {
			t.conn.DelTable(other)
		}
	}
}

// Rule is a run of matches and actions.
type Rule = []expr.Any

// All joins matches and actions into one rule.
func All(parts ...Rule) Rule { return slices.Concat(parts...) }

// Hook says where on a packet's path a chain runs.
type Hook struct {
	kind     nftables.ChainType
	point    *nftables.ChainHook
	priority *nftables.ChainPriority
}

// The NAT hooks see only a connection's first packet. Arriving runs after ArrivingNAT,
// and the raw hooks before connection tracking.
var (
	ArrivingNAT = Hook{nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest}
	Arriving    = Hook{nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityFilter}
	ArrivingRaw = Hook{nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw}
	Forwarding  = Hook{nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter}
	OutputRaw   = Hook{nftables.ChainTypeFilter, nftables.ChainHookOutput, nftables.ChainPriorityRaw}
	OutputNAT   = Hook{nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest}
	LeavingNAT  = Hook{nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource}
)

// Hook makes rules the only rules of a chain that packets enter at hook.
func (t *Table) Hook(name string, hook Hook, rules ...Rule) {
	chain := t.conn.AddChain(&nftables.Chain{Table: t.table, Name: name, Type: hook.kind, Hooknum: hook.point, Priority: hook.priority})
	t.conn.FlushChain(chain)
	t.Append(name, rules...)
}

// Chain adds a chain that other rules can go to.
func (t *Table) Chain(name string, rules ...Rule) {
	t.conn.AddChain(t.chain(name))
	t.Append(name, rules...)
}

// Append adds rules at the end of a chain.
func (t *Table) Append(chain string, rules ...Rule) {
	for _, rule := range rules {
		t.conn.AddRule(&nftables.Rule{Table: t.table, Chain: t.chain(chain), Exprs: rule})
	}
}

// DeleteChain deletes a chain that nothing goes to any more.
func (t *Table) DeleteChain(name string) { t.conn.DelChain(t.chain(name)) }

func (t *Table) chain(name string) *nftables.Chain {
	return &nftables.Chain{Table: t.table, Name: name}
}

func (t *Table) note(err error) { t.err = errors.Join(t.err, err) }
