package history

import (
	"errors"
	"slices"
	"testing"
)

// sound has two keys, a write that failed but happened, one that failed and did not, and a deletion.
func sound() History {
	start := Read{Span: Span{1, 2}, Revision: 10}
	return History{
		Writes: []Write{
			{Span{3, 4}, "a", "a1", true, 11},
			{Span{5, 6}, "a", "a2", true, 12},
			{Span{7, 8}, "b", "b1", false, 0},
			{Span{9, 10}, "a", "a3", false, 0},
			{Span{13, 14}, "a", "", true, 0},
			{Span{15, 16}, "b", "b2", true, 16},
		},
		Reads: []Read{
			start,
			{Span{11, 12}, 14, map[string]Version{"a": {"a2", 12}, "b": {"b1", 13}}},
			{Span{17, 18}, 16, map[string]Version{"b": {"b2", 16}}},
		},
		Watches: []Watch{{From: start, Events: []Event{
			{"a", Version{"a1", 11}}, {"a", Version{"a2", 12}}, {"b", Version{"b1", 13}}, {"a", Version{"", 15}}, {"b", Version{"b2", 16}},
		}}},
	}
}

func TestASoundHistoryPasses(t *testing.T) {
	if err := Check(sound()); err != nil {
		t.Fatal(err)
	}
}

func TestEachBreachIsCaught(t *testing.T) {
	drop := func(i int) func(*History) {
		return func(h *History) { h.Watches[0].Events = slices.Delete(h.Watches[0].Events, i, i+1) }
	}
	for name, c := range map[string]struct {
		spoil func(*History)
		want  error
	}{
		"a read goes back":           {func(h *History) { h.Reads[2].Revision = 15 }, ErrWentBack},
		"a revision is used again":   {func(h *History) { h.Writes[5].Revision = 14 }, ErrWentBack},
		"an update is lost":          {func(h *History) { h.Reads[1].State["a"] = Version{"a1", 11} }, ErrLost},
		"an object is lost":          {func(h *History) { delete(h.Reads[1].State, "a") }, ErrLost},
		"another takes its revision": {func(h *History) { h.Reads[1].State["a"] = Version{"a3", 12} }, ErrLost},
		"a deletion is lost":         {func(h *History) { h.Reads[2].State["a"] = Version{"a2", 12} }, ErrLost},
		"a read invents a value":     {func(h *History) { h.Reads[1].State["c"] = Version{"c1", 14} }, ErrInvented},
		"a watch invents a deletion": {func(h *History) { h.Watches[0].Events[3].Key = "b" }, ErrInvented},
		"a write has two revisions":  {func(h *History) { h.Watches[0].Events[2].Revision = 14 }, ErrInvented},
		"events are swapped":         {func(h *History) { slices.Reverse(h.Watches[0].Events[:2]) }, ErrReordered},
		"an event is repeated":       {func(h *History) { h.Watches[0].Events[2] = h.Watches[0].Events[1] }, ErrReordered},
		"an event is before a list":  {func(h *History) { h.Watches[0].From.Revision = 11 }, ErrReordered},
		"an overwritten event lacks": {drop(0), ErrMissed},
		"an unanswered write lacks":  {drop(2), ErrMissed},
		"a deletion lacks":           {drop(3), ErrMissed},
	} {
		h := sound()
		c.spoil(&h)
		if err := Check(h); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
