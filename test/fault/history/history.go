// Package history checks what clients saw of one collection of objects against
// the API's promises. It is pure: a test records, and Check judges.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Span places a request among the others. Its ticks come from one counter.
type Span struct{ Start, End int64 }

// Write sets a key to a value that is never written again, or with an empty one
// deletes it for good.
type Write struct {
	Span
	Key, Value string
	// Acknowledged is unset if the write may or may not have happened.
	Acknowledged bool
	// Revision is known only for an acknowledged write that is no deletion.
	Revision int64
}

// Version is a key's value, and the revision that set it.
type Version struct {
	Value    string
	Revision int64
}

// Read is a consistent list.
type Read struct {
	Span
	Revision int64
	State    map[string]Version
}

// Event is a change that a watch delivered. A deletion has no value.
type Event struct {
	Key string
	Version
}

// Watch is all that followed one list, over however many connections, until the server refused to resume it.
type Watch struct {
	From   Read
	Events []Event
}

// History is all that the clients saw.
type History struct {
	Writes  []Write
	Reads   []Read
	Watches []Watch
}

// The promises that a history can break.
var (
	ErrWentBack  = errors.New("a revision went back")
	ErrLost      = errors.New("an acknowledged write was lost")
	ErrInvented  = errors.New("a change was seen that nobody made")
	ErrReordered = errors.New("a watch reordered or repeated events")
	ErrMissed    = errors.New("a watch missed an event")
)

// Check returns the first breach of each promise.
func Check(h History) error {
	return errors.Join(revisionsRise(h), writesSurvive(h), nothingIsInvented(h), watchesKeepOrder(h), watchesMissNothing(h))
}

// revisionsRise holds each request to the highest revision that was returned before it began.
func revisionsRise(h History) error {
	type moment struct {
		tick, revision int64
		ends, writes   bool
	}
	var moments []moment
	add := func(span Span, revision int64, writes bool) {
		moments = append(moments, moment{span.Start, revision, false, writes}, moment{span.End, revision, true, writes})
	}
	for _, w := range h.Writes {
		if w.Revision != 0 {
			add(w.Span, w.Revision, true)
		}
	}
	for _, r := range h.Reads {
		add(r.Span, r.Revision, false)
	}
	slices.SortFunc(moments, func(a, b moment) int { return cmp.Compare(a.tick, b.tick) })
	var highest int64
	for _, m := range moments {
		if m.ends {
			highest = max(highest, m.revision)
		} else if m.revision < highest || m.writes && m.revision == highest {
			return fmt.Errorf("%w: the request of tick %d got revision %d, after another had got %d", ErrWentBack, m.tick, m.revision, highest)
		}
	}
	return nil
}

// writesSurvive holds each read to the writes that were acknowledged before it began.
func writesSurvive(h History) error {
	doomed := map[string]int64{} // when a deletion was first asked for
	for _, w := range h.Writes {
		if first, known := doomed[w.Key]; w.Value == "" && (!known || w.Start < first) {
			doomed[w.Key] = w.Start
		}
	}
	writes := slices.SortedFunc(slices.Values(h.Writes), func(a, b Write) int { return cmp.Compare(a.End, b.End) })
	live, deleted := map[string]Write{}, map[string]bool{}
	for _, r := range slices.SortedFunc(slices.Values(h.Reads), func(a, b Read) int { return cmp.Compare(a.Start, b.Start) }) {
		for ; len(writes) > 0 && writes[0].End < r.Start; writes = writes[1:] {
			if w := writes[0]; w.Acknowledged && w.Value == "" {
				delete(live, w.Key)
				deleted[w.Key] = true
			} else if w.Acknowledged {
				live[w.Key] = w
			}
		}
		for key, w := range live {
			got, present := r.State[key]
			if asked, known := doomed[key]; !present && known && asked < r.End {
				continue
			}
			if got.Revision < w.Revision || got.Revision == w.Revision && got.Value != w.Value {
				return fmt.Errorf("%w: %s was %q at revision %d, and a later read has %+v", ErrLost, key, w.Value, w.Revision, got)
			}
		}
		for key := range r.State {
			if deleted[key] {
				return fmt.Errorf("%w: %s was deleted, and is back at revision %d", ErrLost, key, r.Revision)
			}
		}
	}
	return nil
}

// nothingIsInvented finds the write behind each change that was seen. One write has one revision.
func nothingIsInvented(h History) error {
	type change struct{ key, value string }
	revisions := map[change]int64{}
	for _, w := range h.Writes {
		revisions[change{w.Key, w.Value}] = w.Revision
	}
	seen := func(key string, v Version) error {
		revision, written := revisions[change{key, v.Value}]
		if !written || revision != 0 && revision != v.Revision {
			return fmt.Errorf("%w: %s as %+v", ErrInvented, key, v)
		}
		revisions[change{key, v.Value}] = v.Revision
		return nil
	}
	for _, r := range h.Reads {
		for key, version := range r.State {
			if err := seen(key, version); err != nil {
				return err
			}
		}
	}
	for _, w := range h.Watches {
		for _, e := range w.Events {
			if err := seen(e.Key, e.Version); err != nil {
				return err
			}
		}
	}
	return nil
}

func watchesKeepOrder(h History) error {
	for _, w := range h.Watches {
		last := w.From.Revision
		for _, e := range w.Events {
			if e.Revision <= last {
				return fmt.Errorf("%w: %+v came after revision %d", ErrReordered, e, last)
			}
			last = e.Revision
		}
	}
	return nil
}

// watchesMissNothing wants each acknowledged write in every watch that passed its revision.
// Other changes are caught by replaying a watch to the revision of each read.
func watchesMissNothing(h History) error {
	reads := slices.SortedFunc(slices.Values(h.Reads), func(a, b Read) int { return cmp.Compare(a.Revision, b.Revision) })
	for _, w := range h.Watches {
		events := slices.SortedFunc(slices.Values(w.Events), func(a, b Event) int { return cmp.Compare(a.Revision, b.Revision) })
		delivered, last := map[int64]bool{}, w.From.Revision
		for _, e := range events {
			delivered[e.Revision], last = true, e.Revision
		}
		for _, write := range h.Writes {
			if write.Revision > w.From.Revision && write.Revision <= last && !delivered[write.Revision] {
				return fmt.Errorf("%w: %s at revision %d", ErrMissed, write.Key, write.Revision)
			}
		}
		state := map[string]Version{}
		maps.Copy(state, w.From.State)
		for _, r := range reads {
			if r.Revision < w.From.Revision || r.Revision > last {
				continue
			}
			for ; len(events) > 0 && events[0].Revision <= r.Revision; events = events[1:] {
				if state[events[0].Key] = events[0].Version; events[0].Value == "" {
					delete(state, events[0].Key)
				}
			}
			if !maps.Equal(state, r.State) {
				return fmt.Errorf("%w: at revision %d it gives %v, and a read %v", ErrMissed, r.Revision, state, r.State)
			}
		}
	}
	return nil
}
