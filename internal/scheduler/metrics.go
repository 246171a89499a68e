package scheduler

import (
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

// schedulerMetrics have upstream's names, labels and buckets.
type schedulerMetrics struct {
	pending            map[state]metrics.GaugeMetric
	attempts           *metrics.CounterVec
	attemptDuration    *metrics.HistogramVec
	algorithmDuration  *metrics.Histogram
	podDuration        *metrics.HistogramVec
	podAttempts        *metrics.Histogram
	preemptionAttempts *metrics.Counter
	preemptionVictims  *metrics.Histogram
}

// registeredMetrics are in the process's registry, which the API server serves at /metrics.
var registeredMetrics = sync.OnceValue(func() *schedulerMetrics {
	counter := func(name, help string) *metrics.CounterOpts {
		return &metrics.CounterOpts{Subsystem: "scheduler", Name: name, Help: help}
	}
	histogram := func(name, help string, first float64, buckets int) *metrics.HistogramOpts {
		return &metrics.HistogramOpts{Subsystem: "scheduler", Name: name, Help: help, Buckets: metrics.ExponentialBuckets(first, 2, buckets)}
	}
	pending := metrics.NewGaugeVec(&metrics.GaugeOpts{Subsystem: "scheduler", Name: "pending_pods", Help: "Pods with no node, by what they wait for."}, []string{"queue"})
	byResult := []string{"profile", "result"}
	m := &schedulerMetrics{
		attempts:           metrics.NewCounterVec(counter("schedule_attempts_total", "Attempts to schedule a pod, by result."), byResult),
		attemptDuration:    metrics.NewHistogramVec(histogram("scheduling_attempt_duration_seconds", "Time to decide and bind.", 0.001, 15), byResult),
		algorithmDuration:  metrics.NewHistogram(histogram("scheduling_algorithm_duration_seconds", "Time to decide.", 0.001, 15)),
		podDuration:        metrics.NewHistogramVec(histogram("pod_scheduling_sli_duration_seconds", "Time from a pod's first attempt until it is bound.", 0.01, 20), []string{"attempts"}),
		podAttempts:        metrics.NewHistogram(histogram("pod_scheduling_attempts", "Attempts that a bound pod took.", 1, 5)),
		preemptionAttempts: metrics.NewCounter(counter("preemption_attempts_total", "Searches for pods to preempt.")),
		preemptionVictims:  metrics.NewHistogram(histogram("preemption_victims", "Pods that one preemption removes.", 1, 7)),
	}
	legacyregistry.MustRegister(pending, m.attempts, m.attemptDuration, m.algorithmDuration, m.podDuration, m.podAttempts, m.preemptionAttempts, m.preemptionVictims)
	m.pending = map[state]metrics.GaugeMetric{}
	for s, name := range map[state]string{active: "active", unschedulable: "unschedulable", backingOff: "backoff", gated: "gated"} {
		m.pending[s] = pending.WithLabelValues(name)
	}
	return m
})

func (m *schedulerMetrics) setPending(q *queue) {
	for s, gauge := range m.pending {
		gauge.Set(float64(q.counts[s]))
	}
}

func (m *schedulerMetrics) attempted(result string, took time.Duration) {
	m.attempts.WithLabelValues(corev1.DefaultSchedulerName, result).Inc()
	m.attemptDuration.WithLabelValues(corev1.DefaultSchedulerName, result).Observe(took.Seconds())
}

func (m *schedulerMetrics) decided(e *entry, took time.Duration) {
	m.algorithmDuration.Observe(took.Seconds())
	if e.state == assigned {
		return
	}
	m.attempted("unschedulable", took)
	m.preemptionAttempts.Inc()
	if e.preemption != nil {
		m.preemptionVictims.Observe(float64(len(e.preemption.Victims)))
	}
}

// maxAttemptsLabel bounds the number of series that a pod with many attempts can cause.
const maxAttemptsLabel = 15

func (m *schedulerMetrics) bound(e *entry, now time.Time) {
	m.attempted("scheduled", now.Sub(e.lastTried))
	m.podAttempts.Observe(float64(e.attempts))
	attempts := strconv.Itoa(min(e.attempts, maxAttemptsLabel))
	if e.attempts >= maxAttemptsLabel {
		attempts += "+"
	}
	m.podDuration.WithLabelValues(attempts).Observe(now.Sub(e.firstTried).Seconds())
}
