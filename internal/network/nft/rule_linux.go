package nft

import (
	"net"
	"net/netip"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// first is the register where a key or a value starts. Each field takes one.
const first = unix.NFT_REG32_00

// Field reads something into a register.
type Field func(register uint32) expr.Any

func header(base expr.PayloadBase, offset, length, register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: length}
}

// SourceAddr is the packet's source address.
func SourceAddr(register uint32) expr.Any {
	return header(expr.PayloadBaseNetworkHeader, 12, 4, register)
}

// DestAddr is the packet's destination address.
func DestAddr(register uint32) expr.Any {
	return header(expr.PayloadBaseNetworkHeader, 16, 4, register)
}

// DestPort is the packet's destination port.
func DestPort(register uint32) expr.Any {
	return header(expr.PayloadBaseTransportHeader, 2, 2, register)
}

// Transport is the packet's IP protocol number.
func Transport(register uint32) expr.Any {
	return &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register}
}

// Constant is a field with this value.
func Constant(value []byte) Field {
	return func(register uint32) expr.Any { return &expr.Immediate{Register: register, Data: value} }
}

// Random is a number below n.
func Random(n uint32) Field {
	return func(register uint32) expr.Any {
		return &expr.Numgen{Register: register, Modulus: n, Type: unix.NFT_NG_RANDOM}
	}
}

// Load lays fields side by side, as a key or a value.
func Load(fields ...Field) Rule {
	rule := make(Rule, len(fields))
	for i, field := range fields {
		rule[i] = field(first + uint32(i))
	}
	return rule
}

// LoadDestination loads the packet's Destination.
func LoadDestination() Rule { return Load(DestAddr, Transport, DestPort) }

// Is matches if the field has this value.
func Is(field Field, value []byte) Rule {
	return Rule{field(first), &expr.Cmp{Register: first, Op: expr.CmpOpEq, Data: value}}
}

// In matches if an address field lies in the range.
func In(field Field, in netip.Prefix) Rule {
	return masked(field, net.CIDRMask(in.Bits(), 32), expr.CmpOpEq, Addr(in.Addr()))
}

// NotIn matches if an address field lies outside the range.
func NotIn(field Field, in netip.Prefix) Rule {
	return masked(field, net.CIDRMask(in.Bits(), 32), expr.CmpOpNeq, Addr(in.Addr()))
}

func masked(field Field, mask []byte, op expr.CmpOp, value []byte) Rule {
	return Rule{
		field(first),
		&expr.Bitwise{SourceRegister: first, DestRegister: first, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))},
		&expr.Cmp{Register: first, Op: op, Data: value},
	}
}

// IsProtocol matches packets of an IP protocol.
func IsProtocol(protocol uint8) Rule { return Is(Transport, []byte{protocol}) }

// IsSYN matches the packet that opens a TCP connection.
func IsSYN() Rule {
	const syn, ack = 0x02, 0x10
	flags := func(register uint32) expr.Any { return header(expr.PayloadBaseTransportHeader, 13, 1, register) }
	return All(IsProtocol(unix.IPPROTO_TCP), masked(flags, []byte{syn | ack}, expr.CmpOpEq, []byte{syn}))
}

// ToThisHost matches packets for one of the namespace's own addresses.
func ToThisHost() Rule {
	return Is(func(register uint32) expr.Any {
		return &expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true}
	}, Number(unix.RTN_LOCAL))
}

// IsRedirected matches connections whose destination DNAT has changed.
func IsRedirected() Rule {
	const destinationNAT = 1 << 5 // IPS_DST_NAT
	status := func(register uint32) expr.Any { return &expr.Ct{Register: register, Key: expr.CtKeySTATUS} }
	return masked(status, Number(destinationNAT), expr.CmpOpNeq, Number(0))
}

// IsAnswered matches packets of a connection that both ends have spoken on, and errors about one.
func IsAnswered() Rule {
	state := func(register uint32) expr.Any { return &expr.Ct{Register: register, Key: expr.CtKeySTATE} }
	return masked(state, Number(expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED), expr.CmpOpNeq, Number(0))
}

// ArrivedBy matches packets that came in by the link of this name.
func ArrivedBy(link string) Rule {
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, link)
	return Is(func(register uint32) expr.Any { return &expr.Meta{Key: expr.MetaKeyIIFNAME, Register: register} }, name)
}

// HasMark matches packets with this mark.
func HasMark(mark uint32) Rule {
	return Is(func(register uint32) expr.Any { return &expr.Meta{Key: expr.MetaKeyMARK, Register: register} }, Number(mark))
}

// SetMark marks the packet, for a later hook in the same namespace.
func SetMark(mark uint32) Rule {
	return Rule{Constant(Number(mark))(first), &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: first}}
}

// ValueAsKey lets a number that one map gave be the key of the next. The kernel
// needs no help with that, but the nft program can list the rule only if the
// number passes through the connection's mark.
func ValueAsKey() Rule {
	return Rule{
		&expr.Ct{Key: expr.CtKeyMARK, SourceRegister: true, Register: first},
		&expr.Ct{Key: expr.CtKeyMARK, Register: first},
	}
}

// Remember puts the loaded key in a Memory for a time. It does not match if the set is full.
func (s Set) Remember(timeout time.Duration) Rule {
	return Rule{&expr.Dynset{SrcRegKey: first, SetName: s.set.Name, SetID: s.set.ID, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: timeout}}
}

// DNAT sends the connection to the loaded Target.
func DNAT() Rule {
	return Rule{&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first, RegProtoMin: first + 1}}
}

// LoadTarget loads a fixed Target.
func LoadTarget(to netip.AddrPort) Rule {
	return Load(Constant(Addr(to.Addr())), Constant(Port(to.Port())[:2]))
}

// Divert hands the packet, unchanged, to the transparent socket at to. It does not match if there is none.
func Divert(to netip.AddrPort) Rule {
	return append(LoadTarget(to), &expr.TProxy{Family: unix.NFPROTO_IPV4, RegAddr: first, RegPort: first + 1})
}

// Masquerade gives the connection the source address of the link that it leaves by.
func Masquerade() Rule { return Rule{&expr.Masq{FullyRandom: true}} }

// Untrack keeps the packet from connection tracking, and so from NAT.
func Untrack() Rule { return Rule{&expr.Notrack{}} }

// Report copies the packet to the program that listens to a log group.
func Report(group uint16) Rule {
	return Rule{&expr.Log{Key: 1 << unix.NFTA_LOG_GROUP, Group: group}}
}

// Reset refuses a TCP connection.
func Reset() Rule {
	return append(IsProtocol(unix.IPPROTO_TCP), &expr.Reject{Type: unix.NFT_REJECT_TCP_RST})
}

// The codes of ICMP's "destination unreachable".
const (
	NetUnreachable  = 0
	HostUnreachable = 1
	PortUnreachable = 3
)

// Reject answers with ICMP's "destination unreachable".
func Reject(code uint8) Rule {
	return Rule{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: code}}
}

// Jump runs a chain, and then goes on.
func Jump(chain string) Rule { return Rule{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }

// Accept ends this hook's rules for the packet.
func Accept() Rule { return Rule{&expr.Verdict{Kind: expr.VerdictAccept}} }

// Drop discards the packet.
func Drop() Rule { return Rule{&expr.Verdict{Kind: expr.VerdictDrop}} }
