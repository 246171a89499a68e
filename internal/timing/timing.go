// Package timing is the arithmetic of waits: wake-up times, back-offs and counts of seconds.
package timing

import "time"

// Sooner returns the earlier of two wake-up times, where zero means never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// Nap is how long to sleep towards a wake-up time before looking at the clock again.
// Timers stand still while the machine is suspended, and the time of day does not.
func Nap(until time.Time) time.Duration { return min(time.Until(until), time.Minute) }

// Doubling returns the back-off after a number of failures in a row: none, first, twice that, and so on up to limit.
func Doubling(first, limit time.Duration, failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	delay := first
	for ; failures > 1 && delay < limit; failures-- {
		delay *= 2
	}
	return min(delay, limit)
}

// Seconds converts a count from the API, which allows more than a Duration holds. Such a count becomes a century.
func Seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(max(min(n, century), -century)) * time.Second
}

// After returns the time some seconds after t.
func After(t time.Time, seconds int64) time.Time { return t.Add(Seconds(seconds)) }
