package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/florianl/go-nflog/v2"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Offsets and sizes in the IPv4 and TCP headers.
const (
	minHeader   = 20
	addressesAt = 12
	checksumAt  = 16
)

// connection is a TCP connection as the pod sees it.
type connection struct{ from, to netip.AddrPort }

// syn is the IPv4 packet that opens a connection.
type syn struct {
	connection
	packet []byte
}

// parseSYN copies a packet, and fills in the checksum that a veth leaves for hardware to do.
func parseSYN(packet []byte) (syn, bool) {
	if len(packet) < minHeader {
		return syn{}, false
	}
	start, end := int(packet[0]&0x0f)*4, int(binary.BigEndian.Uint16(packet[2:]))
	if start < minHeader || end < start+minHeader || end > len(packet) {
		return syn{}, false
	}
	packet = slices.Clone(packet[:end])
	addresses, segment := packet[addressesAt:addressesAt+8], packet[start:]

	binary.BigEndian.PutUint16(segment[checksumAt:], 0)
	pseudoHeader := binary.BigEndian.AppendUint16(append(slices.Clone(addresses), 0, unix.IPPROTO_TCP), uint16(len(segment)))
	binary.BigEndian.PutUint16(segment[checksumAt:], checksum(append(pseudoHeader, segment...)))

	return syn{packet: packet, connection: connection{
		from: netip.AddrPortFrom(netip.AddrFrom4([4]byte(addresses)), binary.BigEndian.Uint16(segment)),
		to:   netip.AddrPortFrom(netip.AddrFrom4([4]byte(addresses[4:])), binary.BigEndian.Uint16(segment[2:])),
	}}, true
}

// checksum is the Internet checksum of RFC 1071.
func checksum(data []byte) uint16 {
	var sum uint32
	for i, b := range data {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}

// synTap receives the SYNs that nftables reports, and sends them again.
type synTap struct {
	reported <-chan syn
	log      *nflog.Nflog
	raw      *net.IPConn
}

// openSynTap opens its sockets in the calling thread's network namespace. End ctx before close.
func openSynTap(ctx context.Context) (*synTap, error) {
	raw, err := net.ListenIP("ip4:255", nil) // IPPROTO_RAW: packets are sent with their own header
	if err != nil {
		return nil, err
	}
	log, err := nflog.Open(&nflog.Config{Group: logGroup, Copymode: nflog.CopyPacket, QThresh: 1})
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	reported := make(chan syn)
	// A SYN that finds the socket full is lost, and its sender repeats it.
	err = errors.Join(log.SetOption(netlink.NoENOBUFS, true), log.Con.SetReadBuffer(1<<22))
	if err == nil {
		err = log.RegisterWithErrorFunc(ctx, func(report nflog.Attribute) int {
			if report.Payload == nil {
				return 0
			}
			if opening, ok := parseSYN(*report.Payload); ok {
				select {
				case reported <- opening:
				case <-ctx.Done():
				}
			}
			return 0
		}, func(error) int { return 0 }) // the library stops by itself once ctx has ended
	}
	if err != nil {
		return nil, errors.Join(err, raw.Close(), log.Close())
	}
	return &synTap{reported: reported, log: log, raw: raw}, nil
}

func (t *synTap) close() {
	_ = t.log.Close() // neither socket holds anything that could be lost
	_ = t.raw.Close()
}

// resend puts the SYN before the fabric's rules again, marked with a verdict.
func (t *synTap) resend(opening syn, mark verdict) error {
	control := make([]byte, unix.CmsgSpace(4))
	header := (*unix.Cmsghdr)(unsafe.Pointer(&control[0]))
	header.Level, header.Type = unix.SOL_SOCKET, unix.SO_MARK
	header.SetLen(unix.CmsgLen(4))
	binary.NativeEndian.PutUint32(control[unix.CmsgLen(0):], uint32(mark))
	_, _, err := t.raw.WriteMsgIP(opening.packet, control, &net.IPAddr{IP: opening.to.Addr().AsSlice()})
	return err
}
