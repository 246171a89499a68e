package owned

import "time"

// Sooner returns the earlier of two wake-up times, where zero means never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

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

// After returns the time some seconds after t. A count too large for a Duration gives a time centuries away.
func After(t time.Time, seconds int64) time.Time {
	const centuries = 200 * 365 * 24 * 60 * 60
	return t.Add(time.Duration(min(seconds, centuries)) * time.Second)
}
