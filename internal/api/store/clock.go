package store

import (
	"time"

	"k8s.io/utils/clock"
)

// sharedTicks is the watch caches' clock. Each cache has a jittered timer of about a second, and waking
// the process fifty times a second would be most of what an idle cluster does. Here timers of a second
// or more fire at the nearest whole second, so that one waking serves them all.
type sharedTicks struct{ clock.RealClock }

// firstTick is an instant on the monotonic clock, from which the whole seconds are counted.
var firstTick = time.Now()

func (c sharedTicks) NewTimer(d time.Duration) clock.Timer {
	return sharedTimer{c.RealClock.NewTimer(untilTick(time.Since(firstTick), d))}
}

type sharedTimer struct{ clock.Timer }

func (t sharedTimer) Reset(d time.Duration) bool {
	return t.Timer.Reset(untilTick(time.Since(firstTick), d))
}

func untilTick(now, d time.Duration) time.Duration {
	if d < time.Second {
		return d
	}
	return (now + d).Round(time.Second) - now
}
