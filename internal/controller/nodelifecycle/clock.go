package nodelifecycle

import (
	"context"
	"sync"
	"time"
)

// awakeClock all but stands still while the process does: on a sleeping laptop,
// a paused virtual machine or a starved CPU. No heartbeat can be heard in that
// time, so it must not count against a node or its pods.
type awakeClock struct {
	tick time.Duration

	mu           sync.Mutex
	read, showed time.Time
}

func newAwakeClock(tick time.Duration) *awakeClock {
	now := time.Now()
	return &awakeClock{tick: tick, read: now, showed: now}
}

// now counts at most two ticks since the last reading, which Run takes every tick.
func (c *awakeClock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.showed, c.read = c.showed.Add(min(now.Sub(c.read), 2*c.tick)), now
	return c.showed
}

// real is the earliest time at which the clock can show t. It keeps a zero time zero.
func (c *awakeClock) real(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	left := t.Sub(c.now())
	return time.Now().Add(left)
}

func (c *awakeClock) Run(ctx context.Context) error {
	ticker := time.NewTicker(c.tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			c.now()
		}
	}
}
