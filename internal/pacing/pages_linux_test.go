package pacing

import (
	"slices"
	"testing"

	"github.com/prometheus/procfs"
)

func TestOnlyTheHeapsRowIsAdvised(t *testing.T) {
	mapping := func(start, end uintptr, writable bool, inode uint64) *procfs.ProcMap {
		return &procfs.ProcMap{StartAddr: start, EndAddr: end, Perms: &procfs.ProcMapPermissions{Write: writable}, Inode: inode}
	}
	mappings := []*procfs.ProcMap{
		mapping(10, 20, true, 0),
		mapping(30, 40, false, 0), mapping(40, 50, true, 0), mapping(50, 60, true, 0), mapping(60, 70, true, 7), mapping(70, 80, true, 0),
		mapping(90, 99, true, 0),
	}
	if got, want := around(mappings, 55), []span{{40, 50}, {50, 60}, {70, 80}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := around(mappings, 85); got != nil {
		t.Errorf("an address in no mapping gives %v", got)
	}
}
