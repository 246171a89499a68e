package pacing

import (
	"bytes"
	"os"
	"reflect"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// hugePages puts the heap on huge pages, where the kernel gives them only to those who ask, as
// Ubuntu's and Fedora's do. The collector walks the whole heap, and on small pages spends much of
// that time finding them. It is only advice, so each failure leaves the heap as it was.
type hugePages struct{ advised []span }

type span struct{ start, end uintptr }

// extend covers what the heap has grown by, too.
func (h *hugePages) extend() {
	if mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled"); !bytes.Contains(mode, []byte("[madvise]")) {
		return
	}
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, err := self.ProcMaps()
	if err != nil || len(mappings) == 0 {
		return
	}
	h.advised = around(mappings, reflect.ValueOf(mappings[0]).Pointer())
	h.advise(unix.MADV_HUGEPAGE)
	h.advise(unix.MADV_COLLAPSE)
}

// stop keeps the kernel from filling in again the pages that the heap gives back.
func (h *hugePages) stop() { h.advise(unix.MADV_NOHUGEPAGE) }

func (h *hugePages) advise(advice uintptr) {
	for _, s := range h.advised {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, s.start, s.end-s.start, advice)
	}
}

// around returns the writable mappings in the unbroken row that holds an address. Go keeps its heap in such a row, far from all else.
func around(mappings []*procfs.ProcMap, address uintptr) (spans []span) {
	first := slices.IndexFunc(mappings, func(m *procfs.ProcMap) bool { return m.StartAddr <= address && address < m.EndAddr })
	if first < 0 {
		return nil
	}
	for first > 0 && mappings[first-1].EndAddr == mappings[first].StartAddr {
		first--
	}
	for i := first; i < len(mappings) && (i == first || mappings[i-1].EndAddr == mappings[i].StartAddr); i++ {
		if m := mappings[i]; m.Perms.Write && m.Inode == 0 {
			spans = append(spans, span{m.StartAddr, m.EndAddr})
		}
	}
	return spans
}
