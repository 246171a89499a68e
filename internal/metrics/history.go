package metrics

import (
	"slices"
	"time"
)

// shortestWindow is the least time over which CPU use is measured. A CPU limit
// is enforced in periods of 100 ms, and a window must span enough of them.
const shortestWindow = time.Second

// subject is a container, or the node itself if it is the zero value.
type subject struct{ namespace, pod, container string }

// counters are one reading of a subject, on its node's clock.
type counters struct {
	at time.Time
	// started tells one run of a container from the next.
	started    time.Time
	cpuSeconds float64
	memory     int64
}

// sample is one reading of a node and its containers.
type sample struct {
	// taken is on our clock.
	taken    time.Time
	subjects map[subject]counters
}

// usage is what a subject used in the window that ended at a time.
type usage struct {
	at        time.Time
	window    time.Duration
	nanoCores int64
	memory    int64
}

// history is a node's recent samples, oldest first.
type history []sample

// add keeps only what can still be the start of a window. Samples are as
// frequent as readers, so that is at most one from before the resolution.
func (h history) add(s sample, resolution time.Duration) history {
	h = slices.DeleteFunc(slices.Clone(h), func(old sample) bool { return s.taken.Sub(old.taken) > staleAfter(resolution) })
	for len(h) > 1 && s.taken.Sub(h[1].taken) >= resolution {
		h = h[1:]
	}
	return append(h, s)
}

// staleAfter is when a reading no longer says anything about the present.
func staleAfter(resolution time.Duration) time.Duration { return 2*resolution + shortestWindow }

// usages measures each subject of the newest sample from its oldest reading.
// One that is too new to have a window is left out.
func (h history) usages(resolution time.Duration) map[subject]usage {
	all := map[subject]usage{}
	for who, now := range h[len(h)-1].subjects {
		from := h.oldest(who, now)
		if age := now.at.Sub(now.started); now.at.Sub(from.at) < shortestWindow && age <= staleAfter(resolution) {
			from = counters{at: now.started} // it had used nothing then
		}
		window := now.at.Sub(from.at)
		if window < shortestWindow {
			continue
		}
		all[who] = usage{at: now.at, window: window, memory: now.memory, nanoCores: int64((now.cpuSeconds - from.cpuSeconds) / window.Seconds() * 1e9)}
	}
	return all
}

// oldest goes back as far as the counter has not been reset, by a restart or a reboot.
func (h history) oldest(who subject, now counters) counters {
	for _, s := range slices.Backward(h) {
		earlier, found := s.subjects[who]
		if !found || !earlier.started.Equal(now.started) || earlier.cpuSeconds > now.cpuSeconds {
			break
		}
		now = earlier
	}
	return now
}
