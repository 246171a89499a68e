package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/probe"
)

const (
	// nodePatience is how long a node has to answer through the API server.
	nodePatience  = 3 * time.Second
	shownAttempts = 8
)

// Probe is one probe's settings, with what its node has recorded.
type Probe struct {
	probe.Record
	Settings *corev1.Probe `json:"settings"`
	// Recorded is false if the node keeps no record, or could not be asked.
	Recorded bool `json:"recorded"`
}

func (p *podCase) readProbes() {
	for _, c := range containersOf(p.pod) {
		for _, kind := range probe.Types() {
			if settings := kind.Of(c.Container); settings != nil && !c.awaitsTurn() {
				p.Probes = append(p.Probes, Probe{Record: probe.Record{Container: c.Name, Type: kind}, Settings: settings})
			}
		}
	}
	if len(p.Probes) == 0 {
		return
	}
	if !p.v.Coracle {
		p.v.Gap("Only Coracle's nodes keep a record of each probe attempt, so what is said of probes comes from settings and events.")
		return
	}
	ctx, cancel := context.WithTimeout(p.v.Context, nodePatience)
	defer cancel()
	var records []probe.Record
	if err := p.v.Ask(ctx, fmt.Sprintf("/api/v1/nodes/%s/proxy/probes/%s/%s", p.pod.Spec.NodeName, p.Namespace, p.Name), &records); err != nil {
		p.v.Gap("Could not read the probe attempts from node %s: %v", p.pod.Spec.NodeName, err)
	}
	for _, record := range records {
		if found := p.probe(record.Container, record.Type); found != nil {
			found.Record, found.Recorded = record, true
		}
	}
}

func (p *podCase) probe(container string, kind probe.Type) *Probe {
	if i := slices.IndexFunc(p.Probes, func(r Probe) bool { return r.Container == container && r.Type == kind }); i >= 0 {
		return &p.Probes[i]
	}
	return nil
}

// failureEvent is the latest Unhealthy event of a probe, or nil.
func (p *podCase) failureEvent(container string, kind probe.Type) *corev1.Event {
	for _, event := range slices.Backward(p.events) {
		if event.Reason == "Unhealthy" && strings.HasPrefix(event.Message, string(kind)) && strings.HasSuffix(event.InvolvedObject.FieldPath, "{"+container+"}") {
			return event
		}
	}
	return nil
}

func (p *podCase) readinessTrouble(c container) string {
	if r := p.probe(c.Name, probe.Readiness); r != nil && r.Failures > 0 && len(r.Attempts) > 0 {
		return "fails: " + firstLine(r.Attempts[len(r.Attempts)-1].Output)
	}
	if event := p.failureEvent(c.Name, probe.Readiness); event != nil && !lastSeen(event).Before(c.status.State.Running.StartedAt.Time) {
		return "fails: " + firstLine(strings.TrimPrefix(event.Message, "Readiness probe failed: "))
	}
	return "has not passed yet"
}

func (p *podCase) showProbes() {
	for _, c := range containersOf(p.pod) {
		for _, kind := range probe.Types() {
			if r := p.probe(c.Name, kind); r != nil {
				p.showProbe(c, r)
			}
		}
	}
}

func (p *podCase) showProbe(c container, r *Probe) {
	title, s := fmt.Sprintf("%s probe of %s", r.Type, c.Name), r.Settings
	p.show(title, "It runs every %ds, starting %ds after the container, and has %ds to answer. %s in a row %s.",
		s.PeriodSeconds, s.InitialDelaySeconds, s.TimeoutSeconds, count(s.FailureThreshold, "failure"), consequence(r.Type, s.FailureThreshold))
	if running := c.status.State.Running; running != nil {
		p.show(title, "The container started at %s.", when(running.StartedAt.Time, p.v.Now))
	}
	if r.Recorded {
		p.showAttempts(title, r)
	}
	event := p.failureEvent(c.Name, r.Type)
	if event == nil {
		return
	}
	p.quoted = append(p.quoted, event.Reason)
	if running := c.status.State.Running; running != nil && lastSeen(event).Before(running.StartedAt.Time) {
		p.History = append(p.History, quote(event, p.v.Now), "That event is old: it is from an earlier run of the container.")
		return
	}
	if p.stillFailing(c, r, event) {
		p.show(title, "%s", quote(event, p.v.Now))
		return
	}
	p.History = append(p.History, quote(event, p.v.Now))
	old := fmt.Sprintf("That event is old: the %s probe has passed since, and a pass makes no event.", strings.ToLower(string(r.Type)))
	if r.Type != probe.Readiness && c.status.RestartCount == 0 {
		old += fmt.Sprintf(" It never failed %s in a row, so nothing was restarted.", count(s.FailureThreshold, "time"))
	}
	p.History = append(p.History, old)
}

func consequence(kind probe.Type, failures int32) string {
	verb, rest := "restart", " the container"
	if kind == probe.Readiness {
		verb, rest = "make", " the pod not Ready"
	}
	if failures == 1 {
		verb += "s"
	}
	return verb + rest
}

// stillFailing tells whether an event describes the present. Without a record,
// it goes by the container's status, and by periods that have brought no new failure.
func (p *podCase) stillFailing(c container, r *Probe, event *corev1.Event) bool {
	switch {
	case c.status.State.Running == nil:
		return true
	case r.Recorded:
		return r.Successes == 0
	case r.Type == probe.Readiness:
		return !c.status.Ready
	case r.Type == probe.Startup:
		return c.status.Started == nil || !*c.status.Started
	}
	return p.v.Now.Sub(lastSeen(event)) <= time.Duration(2*r.Settings.PeriodSeconds+r.Settings.TimeoutSeconds)*time.Second
}

func (p *podCase) showAttempts(title string, r *Probe) {
	attempts := r.Attempts[max(len(r.Attempts)-shownAttempts, 0):]
	if total := r.Totals.Successful + r.Totals.Failed + r.Totals.Unknown; total > uint64(len(attempts)) {
		p.show(title, "Of %d attempts, %d passed and %d failed. The latest:", total, r.Totals.Successful, r.Totals.Failed)
	}
	for _, attempt := range attempts {
		line := fmt.Sprintf("  %s %s", when(attempt.At, p.v.Now), attempt.Outcome)
		if attempt.Outcome != probe.Success && attempt.Output != "" {
			line += ": " + firstLine(attempt.Output)
		}
		p.show(title, "%s", line)
	}
	p.show(title, "Failures in a row: %d of the %d that count (failureThreshold).", r.Failures, r.Settings.FailureThreshold)
	if !r.NextDue.IsZero() {
		p.show(title, "The next attempt is at %s.", when(r.NextDue, p.v.Now))
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return cmp.Or(line, "no output")
}
