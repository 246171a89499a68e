package startup

import (
	"slices"
	"testing"
)

func TestOnlyUnwrittenReadOnlyPagesOfTheProgramAreReleased(t *testing.T) {
	const smaps = `00400000-00500000 r-xp 00000000 fe:00 7    /my bin/coracle
Anonymous:             0 kB
00500000-00501000 r--p 00100000 fe:00 7    /my bin/coracle
Anonymous:             4 kB
00501000-00600000 rw-p 00101000 fe:00 7    /my bin/coracle
Anonymous:             0 kB
00600000-00700000 r--p 00000000 00:00 0
Anonymous:             0 kB
00700000-00800000 r-xp 00000000 fe:00 8    /lib/libc.so.6
Anonymous:             0 kB
`
	if got := untouched(smaps, "/my bin/coracle"); !slices.Equal(got, []span{{0x400000, 0x500000}}) {
		t.Errorf("got %x", got)
	}
}
