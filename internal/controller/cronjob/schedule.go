package cronjob

import (
	"fmt"
	"time"
	// A machine without a zone database must still know every zone.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

// manyMisses is how many missed starts earn a warning.
const manyMisses = 100

type schedule struct {
	cron.Schedule
	zone *time.Location
}

// parseSchedule reads a CronJob's schedule, which is in UTC unless it names a zone.
func parseSchedule(spec *batchv1.CronJobSpec) (s schedule, trouble *Note) {
	name := ptr.Deref(spec.TimeZone, "UTC")
	zone, err := time.LoadLocation(name)
	if err != nil {
		return s, &Note{UnknownTimeZone, fmt.Sprintf("invalid timeZone: %q: %v", name, err)}
	}
	unparseable := func(cause any) *Note {
		return &Note{UnparseableSchedule, fmt.Sprintf("unparseable schedule: %q : %v", spec.Schedule, cause)}
	}
	// The parser panics on a zone prefix with nothing after it.
	defer func() {
		if cause := recover(); cause != nil {
			trouble = unparseable(cause)
		}
	}()
	parsed, err := cron.ParseStandard(spec.Schedule)
	if err != nil {
		return s, unparseable(err)
	}
	return schedule{parsed, zone}, nil
}

// after returns the first start after t, or zero if there never is one.
func (s schedule) after(t time.Time) time.Time { return s.Next(t.In(s.zone)) }

// latest returns the last start in (since, now], or zero, and whether there were more than manyMisses.
func (s schedule) latest(since, now time.Time) (start time.Time, many bool) {
	due := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	next := s.after(since)
	for misses := 0; due(next); misses++ {
		if misses == manyMisses {
			next, many = s.skipAhead(next, now), true
		}
		start, next = next, s.after(next)
	}
	return start, many
}

// skipAhead returns a start shortly before now, given an earlier one, so that years of misses are not walked through.
func (s schedule) skipAhead(start, now time.Time) time.Time {
	if every, ok := s.Schedule.(cron.ConstantDelaySchedule); ok {
		return start.Add(now.Sub(start).Truncate(every.Delay))
	}
	for window := time.Minute; window < now.Sub(start); window *= 2 {
		if recent := s.after(now.Add(-window)); !recent.IsZero() && !recent.After(now) {
			return recent
		}
	}
	return start
}
