package store

import (
	"testing"
	"time"
)

func TestLongTimersShareWholeSecondsAndShortOnesAreExact(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ now, asked, want time.Duration }{
		{now: 7003 * ms, asked: 1000 * ms, want: 997 * ms},
		{now: 7003 * ms, asked: 1240 * ms, want: 997 * ms},
		{now: 7400 * ms, asked: 1200 * ms, want: 1600 * ms},
		{now: 7400 * ms, asked: 15 * time.Second, want: 14600 * ms},
		{now: 7400 * ms, asked: 100 * ms, want: 100 * ms},
		{now: 7400 * ms, asked: 0, want: 0},
	} {
		if got := untilTick(c.now, c.asked); got != c.want {
			t.Errorf("at %v a timer of %v fires after %v, want %v", c.now, c.asked, got, c.want)
		}
	}
}
