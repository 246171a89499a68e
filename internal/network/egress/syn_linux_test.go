package egress

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

func FuzzParseSYN(f *testing.F) {
	ip := []byte{0x45, 0, 0, 40, 0, 1, 0x40, 0, 64, 6, 0, 0, 10, 244, 1, 2, 192, 0, 2, 1}
	tcp := []byte{0xc0, 0, 0, 80, 0, 0, 0, 1, 0, 0, 0, 0, 0x50, 2, 0xff, 0xff, 0xab, 0xcd, 0, 0}
	whole := slices.Concat(ip, tcp)
	if got, ok := parseSYN(whole); !ok || got.from.String() != "10.244.1.2:49152" || got.to.String() != "192.0.2.1:80" {
		f.Fatalf("a plain SYN is read as %v, %v", got.connection, ok)
	}
	for _, packet := range [][]byte{nil, ip, whole[:39], whole, slices.Concat(whole, []byte("padding"))} {
		f.Add(packet)
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		before := slices.Clone(packet)
		got, ok := parseSYN(packet)
		if !bytes.Equal(packet, before) {
			t.Fatal("the caller's packet was changed")
		}
		if !ok {
			return
		}
		// A receiver adds up the words of the pseudo-header and the segment, and wants all ones.
		segment := got.packet[int(packet[0]&0x0f)*4:]
		sum := 6 + len(segment)
		for words := slices.Concat(packet[12:20], segment, make([]byte, len(segment)%2)); len(words) > 0; words = words[2:] {
			sum += int(binary.BigEndian.Uint16(words))
		}
		if sum%0xffff != 0 {
			t.Errorf("%x has a wrong checksum", got.packet)
		}
	})
}
