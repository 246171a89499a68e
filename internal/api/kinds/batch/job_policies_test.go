package batch

import "testing"

func FuzzParseIndexes(f *testing.F) {
	for _, text := range []string{"", "1,3-5", "3,3", "5-1", "-2", "1-2-3", "0-10", "4294967297"} {
		f.Add(text, int32(10))
	}
	f.Fuzz(func(t *testing.T, text string, completions int32) {
		ranges, err := parseIndexes(text, completions)
		if err == nil && text != "" && (countIndexes(ranges) < 1 || countIndexes(ranges) > completions) {
			t.Errorf("%q counts as %d of %d", text, countIndexes(ranges), completions)
		}
		previous := -1
		for _, r := range ranges {
			if r.first <= previous || r.last < r.first || r.last >= int(completions) {
				t.Errorf("%q of %d is read as %v", text, completions, ranges)
			}
			previous = r.last
		}
	})
}
