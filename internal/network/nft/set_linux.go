package nft

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Set is a set or a map in a table, whose keys are made of a packet's fields.
type Set struct {
	table *Table
	set   *nftables.Set
}

// Element is a key, with its value or verdict in a map.
type Element = nftables.SetElement

// Type is the type of a key or a value.
type Type = nftables.SetDatatype

// The types of fields.
var (
	AddrType     = nftables.TypeIPAddr
	ProtocolType = nftables.TypeInetProto
	PortType     = nftables.TypeInetService
	NumberType   = nftables.TypeMark
	VerdictType  = nftables.TypeVerdict
)

// Tuple is the type of several fields side by side.
func Tuple(fields ...Type) Type { return nftables.MustConcatSetType(fields...) }

// Set adds a set, unless it exists.
func (t *Table) Set(name string, key Type) Set {
	return t.addSet(&nftables.Set{Name: name, KeyType: key})
}

// Map adds a map, unless it exists.
func (t *Table) Map(name string, key, value Type) Set {
	return t.addSet(&nftables.Set{Name: name, KeyType: key, DataType: value, IsMap: true})
}

// Memory adds a set that rules fill with at most size keys, which expire.
func (t *Table) Memory(name string, key Type, size uint32) Set {
	return t.addSet(&nftables.Set{Name: name, KeyType: key, Dynamic: true, HasTimeout: true, Size: size})
}

func (t *Table) addSet(set *nftables.Set) Set {
	t.sets++ // the library's own numbering is a global without a lock
	set.Table, set.ID = t.table, t.sets
	t.note(t.conn.AddSet(set, nil))
	return Set{t, set}
}

// perMessage is how many elements surely fit a netlink attribute's 64 KiB.
const perMessage = 500

// Add adds elements.
func (s Set) Add(elements ...Element) {
	for some := range slices.Chunk(elements, perMessage) {
		s.table.note(s.table.conn.SetAddElements(s.set, some))
	}
}

// Delete deletes elements, which must exist.
func (s Set) Delete(keys ...[]byte) {
	elements := make([]Element, len(keys))
	for i, key := range keys {
		elements[i].Key = key
	}
	for some := range slices.Chunk(elements, perMessage) {
		s.table.note(s.table.conn.SetDeleteElements(s.set, some))
	}
}

// Elements reads what has been committed.
func (s Set) Elements() ([]Element, error) {
	elements, err := s.table.conn.GetSetElements(s.set)
	if err != nil {
		return nil, fmt.Errorf("read nftables set %s: %w", s.set.Name, err)
	}
	return elements, nil
}

// Has matches if the loaded key is in the set, or in a map of numbers. Linux 6.1
// refuses a lookup in a map that takes no value, so that goes to the connection's mark.
func (s Set) Has() Rule {
	if s.set.IsMap {
		return append(s.Find(), &expr.Ct{Key: expr.CtKeyMARK, SourceRegister: true, Register: first})
	}
	return Rule{&expr.Lookup{SourceRegister: first, SetName: s.set.Name, SetID: s.set.ID}}
}

// Find matches if the loaded key is in the map. It loads the key's value, or follows its verdict.
func (s Set) Find() Rule {
	var into uint32 = first
	if s.set.DataType == VerdictType {
		into = unix.NFT_REG_VERDICT
	}
	return Rule{&expr.Lookup{SourceRegister: first, DestRegister: into, IsDestRegSet: true, SetName: s.set.Name, SetID: s.set.ID}}
}

// GoTo is a map's verdict that continues in a chain.
func GoTo(chain string) *expr.Verdict { return &expr.Verdict{Kind: expr.VerdictGoto, Chain: chain} }

// Fields lays out a key or a value from the four-byte forms below.
func Fields(fields ...[]byte) []byte { return slices.Concat(fields...) }

// Addr is an address as a field.
func Addr(addr netip.Addr) []byte { return addr.AsSlice() }

// Protocol is an IP protocol number as a field.
func Protocol(protocol uint8) []byte { return []byte{protocol, 0, 0, 0} }

// ProtocolNumber is the number of TCP, UDP or SCTP, and 0 for any other name.
func ProtocolNumber(name string) uint8 {
	return map[string]uint8{"TCP": unix.IPPROTO_TCP, "UDP": unix.IPPROTO_UDP, "SCTP": unix.IPPROTO_SCTP}[name]
}

// Port is a port as a field.
func Port(port uint16) []byte { return []byte{byte(port >> 8), byte(port), 0, 0} }

// Number is a number as a field.
func Number(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

// Target is a value that DNAT takes.
func Target(to netip.AddrPort) []byte { return Fields(Addr(to.Addr()), Port(to.Port())) }

// TargetType is the type of a Target.
func TargetType() Type { return Tuple(AddrType, PortType) }

// Destination is the key that LoadDestination loads.
func Destination(protocol uint8, to netip.AddrPort) []byte {
	return Fields(Addr(to.Addr()), Protocol(protocol), Port(to.Port()))
}

// DestinationType is the type of a Destination.
func DestinationType() Type { return Tuple(AddrType, ProtocolType, PortType) }

// ParseTarget reads a Target back.
func ParseTarget(value []byte) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(value)), binary.BigEndian.Uint16(value[4:]))
}

// ParseDestination reads a Destination back.
func ParseDestination(key []byte) (protocol uint8, to netip.AddrPort) {
	return key[4], ParseTarget(Fields(key[:4], key[8:]))
}
