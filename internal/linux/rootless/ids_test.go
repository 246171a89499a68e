package rootless

import (
	"strings"
	"testing"

	files "github.com/moby/sys/user"
)

func TestRangesAreThoseThatTheKernelCanMap(t *testing.T) {
	for file, want := range map[string]string{
		"ann:100000:65536\nbob:165536:65536\n":        "100000-165535",
		"1000:100000:10\r\n# a note\n\nann:200000:10": "100000-100009,200000-200009",
		"ann:100000:10\n1000:100000:10":               "100000-100009",
		"ann:100005:2\nann:100000:10":                 "100005-100006,100000-100004,100007-100009",
		"ann:999:3":                                   "999-999,1001-1001",
		"ann:0:5\nann:7:0\nann:x:y\nann:5:4294967295": "",
	} {
		lines, err := files.ParseSubID(strings.NewReader(file))
		if got := rangesOf(lines, [2]string{"ann", "1000"}, 1000).String(); got != want || err != nil {
			t.Errorf("%q gives %q and %v, want %q", file, got, err, want)
		}
	}
}

func TestWhichChangesOfIDsKeepFilesOwners(t *testing.T) {
	with := func(ranges ...Range) IDs { return IDs{UID: 1000, GID: 1000, SubUIDs: ranges, SubGIDs: ranges} }
	first, second := Range{100, 10}, Range{200, 10}
	for name, c := range map[string]struct {
		old, now        IDs
		extends, covers bool
	}{
		"the same":       {with(first), with(first), true, true},
		"the first":      {with(), with(first), true, true},
		"one more":       {with(first), with(first, second), true, true},
		"a longer last":  {with(first), with(Range{100, 20}), true, true},
		"a longer first": {with(first, second), with(Range{100, 20}, second), false, true},
		"one in front":   {with(first), with(second, first), false, true},
		"shorter":        {with(first), with(Range{100, 9}), false, false},
		"moved":          {with(first), with(second), false, false},
		"none":           {with(first), with(), false, false},
		"another group":  {with(), IDs{UID: 1000, GID: 5}, false, false},
	} {
		if extends, covers := c.now.Extends(c.old), c.now.Covers(c.old); extends != c.extends || covers != c.covers {
			t.Errorf("%s: extends %v, covers %v", name, extends, covers)
		}
	}
}
