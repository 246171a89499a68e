package scheduler

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/scheduler/placement"
	"github.com/coracle/coracle/internal/timescale"
	"github.com/coracle/coracle/internal/timing"
)

const (
	// retryUnschedulable is upstream's longest wait for a change. The retry also keeps the pod's event from expiring.
	retryUnschedulable = 5 * time.Minute
	// A failed request is retried after firstBackOff, doubling up to longestBackOff.
	firstBackOff   = 50 * time.Millisecond
	longestBackOff = 10 * time.Second
)

// planner is the scheduler without its clock, locks and I/O: changes go in, and
// entries come out with what must be written for them.
type planner struct {
	scale    timescale.Scale
	snapshot *placement.Snapshot
	entries  map[controller.Key]*entry
	queue    queue
	decision placement.Decision
}

func newPlanner(scale timescale.Scale) *planner {
	return &planner{
		scale:    scale,
		snapshot: placement.NewSnapshot(),
		entries:  map[controller.Key]*entry{},
		queue:    queue{blocked: map[placement.Codes]map[*entry]struct{}{}},
	}
}

func (p *planner) set(obj metav1.Object) {
	pod, isPod := obj.(*corev1.Pod)
	if !isPod {
		p.queue.wake(p.snapshot.Set(obj))
		return
	}
	e := p.entries[controller.KeyOf(pod)]
	if e != nil && e.state != gated && e.pod.Object.UID == pod.UID && placement.Waits(pod) {
		p.update(e, pod)
		return
	}
	p.forget(pod)
	p.queue.wake(p.snapshot.Set(pod))
	if isGated := len(pod.Spec.SchedulingGates) > 0; isGated || placement.Waits(pod) {
		e = &entry{pod: placement.NewPod(pod), slot: -1}
		p.entries[controller.KeyOf(pod)] = e
		if isGated {
			p.queue.add(e, gated)
		} else {
			p.queue.add(e, active)
		}
	}
}

// update leaves the snapshot alone, which is ahead of the informer about this pod.
func (p *planner) update(e *entry, pod *corev1.Pod) {
	old := e.pod.Object
	e.pod = placement.NewPod(pod)
	if e.state == unschedulable && (!maps.Equal(old.Labels, pod.Labels) || !equality.Semantic.DeepEqual(&old.Spec, &pod.Spec)) {
		p.queue.move(e, active)
	}
}

func (p *planner) remove(obj metav1.Object) {
	if pod, isPod := obj.(*corev1.Pod); isPod {
		p.forget(pod)
	}
	p.queue.wake(p.snapshot.Remove(obj))
}

func (p *planner) forget(pod *corev1.Pod) {
	if e := p.entries[controller.KeyOf(pod)]; e != nil {
		p.queue.remove(e)
		delete(p.entries, controller.KeyOf(pod))
	}
}

// next decides one pod and returns it, or returns nil if none is due.
func (p *planner) next(now time.Time) *entry {
	e := p.queue.pop(p.snapshot)
	if e == nil {
		return nil
	}
	if e.attempts++; e.attempts == 1 {
		e.firstTried = now
	}
	e.lastTried = now
	d := &p.decision
	p.snapshot.Choose(e.pod, d)
	p.queue.remove(e)
	if d.Node != "" {
		e.node, e.volumes, e.selected, e.preemption = d.Node, d.Volumes, nil, nil
		p.queue.add(e, assigned)
		p.queue.wake(p.snapshot.Assign(e.pod, d))
		return e
	}
	switch {
	case d.Preemption == nil || d.Preemption.Outcome == placement.NoVictims:
		p.withdraw(e)
	case d.Preemption.Outcome == placement.Preempts:
		e.preemption = d.Preemption
		p.queue.wake(p.snapshot.Nominate(e.pod, d.Preemption))
		p.outbid(e, d.Preemption.Node)
	}
	e.fail(corev1.PodReasonUnschedulable, d.Message())
	e.blockers, e.retryAt = d.Blockers(), now.Add(p.scale.Of(retryUnschedulable))
	p.queue.add(e, unschedulable)
	return e
}

// outbid takes a node's nominations from pods of lower priority than winner, which must look again.
func (p *planner) outbid(winner *entry, node string) {
	for _, pod := range p.snapshot.NominatedTo(node) {
		if e := p.entries[controller.KeyOf(pod)]; e != nil && e.pod.Priority() < winner.pod.Priority() {
			p.withdraw(e)
			p.queue.move(e, active)
		}
	}
}

// withdraw gives up the node that a pod is assigned or nominated to.
func (p *planner) withdraw(e *entry) {
	e.preemption = nil
	p.queue.wake(p.snapshot.Remove(e.pod.Object))
}

func (e *entry) fail(reason, message string) {
	e.failure = failure{reason: reason, message: message, news: e.failure.news || e.failure.message != message}
}

// backOff undoes a decision that could not be carried out.
func (p *planner) backOff(e *entry, cause error, now time.Time) {
	p.queue.move(e, backingOff)
	p.withdraw(e)
	e.fail(corev1.PodReasonSchedulerError, cause.Error())
	e.errors++
	e.retryAt = now.Add(timing.Doubling(firstBackOff, p.scale.Of(longestBackOff), e.errors))
}

// retryIfDue makes a pod active once its retryAt has come.
func (p *planner) retryIfDue(e *entry, now time.Time) {
	if (e.state == unschedulable || e.state == backingOff) && !now.Before(e.retryAt) {
		e.failure.news = true
		p.queue.move(e, active)
	}
}
