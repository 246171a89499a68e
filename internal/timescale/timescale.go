// Package timescale shortens Kubernetes' long waits for `up --time-scale`.
package timescale

import "time"

// Scale divides long waits: the node grace period, toleration seconds,
// back-offs, the autoscaler's period and windows, and metrics sampling.
// Timestamps, probes and termination grace periods are never scaled.
// The zero Scale keeps upstream's timers.
type Scale float64

// Most is the largest scale that a cluster takes.
const Most = 1000

// Of returns how long a wait that upstream makes d lasts.
func (s Scale) Of(d time.Duration) time.Duration {
	if s <= 0 {
		return d
	}
	return time.Duration(float64(d) / float64(s))
}
