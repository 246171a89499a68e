package job

import (
	"slices"
	"testing"
)

func FuzzParseIndexes(f *testing.F) {
	for _, text := range []string{"", "1,3-5", "7,2-4,3-6", "5-1,x,-2,1-2-3", "0-9223372036854775807"} {
		f.Add(text, uint8(10))
	}
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		set := parseIndexes(text, int(limit))
		members := 0
		for index := range int(limit) {
			if set.has(index) {
				members++
			}
		}
		if set.size() != members {
			t.Errorf("%q is read as %v, of which %d are below %d", text, set, members, limit)
		}
		if again := parseIndexes(set.String(), int(limit)); !slices.Equal(again, set) {
			t.Errorf("%q is read as %v, and that as %v", text, set, again)
		}
	})
}
