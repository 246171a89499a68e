package scheduler

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/events"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/scheduler/placement"
)

// task is a copy of an entry, to work from without the lock.
type task struct {
	entry
	source    *entry
	nominated string
}

// write carries out what was last decided for a pod.
func (s *Scheduler) write(ctx context.Context, key controller.Key) (wakeAt time.Time, err error) {
	var t *task
	s.locked(func(p *planner) {
		e := p.entries[key]
		if e == nil {
			return
		}
		p.retryIfDue(e, time.Now())
		t = &task{entry: *e, source: e, nominated: p.snapshot.Nominated(e.pod.Object)}
		if e.state == unschedulable || e.state == backingOff {
			e.failure.news, e.preemption = false, nil
		}
	})
	switch {
	case t == nil:
	case t.state == assigned:
		wakeAt, err = s.bind(ctx, t)
		s.undoOnError(ctx, t, err)
	case t.state == unschedulable || t.state == backingOff:
		if t.preemption != nil {
			s.undoOnError(ctx, t, s.preempt(ctx, t.pod.Object, t.preemption))
		}
		return t.retryAt, s.report(ctx, t)
	}
	return wakeAt, nil
}

// ifCurrent runs fn unless the task's pod has gone or moved on since the task was made.
func (s *Scheduler) ifCurrent(t *task, fn func(p *planner, e *entry)) {
	s.locked(func(p *planner) {
		if e := t.source; p.entries[controller.KeyOf(e.pod.Object)] == e && (e.state == assigned) == (t.state == assigned) {
			fn(p, e)
		}
	})
}

func (s *Scheduler) undoOnError(ctx context.Context, t *task, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	s.ifCurrent(t, func(p *planner, e *entry) {
		s.metrics.attempted("error", time.Since(t.lastTried))
		p.backOff(e, err, time.Now())
		s.writing.Add(controller.KeyOf(e.pod.Object))
	})
}

func (s *Scheduler) bind(ctx context.Context, t *task) (wakeAt time.Time, err error) {
	if len(t.volumes) > 0 {
		if wakeAt, err := s.bindVolumes(ctx, t); err != nil || !wakeAt.IsZero() {
			return wakeAt, err
		}
	}
	pod, began := t.pod.Object, time.Now()
	err = s.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: t.node},
	}, metav1.CreateOptions{})
	if err != nil {
		return time.Time{}, fmt.Errorf("binding rejected: %w", err)
	}
	s.ifCurrent(t, func(p *planner, e *entry) { p.queue.move(e, bound) })
	s.metrics.bound(&t.entry, time.Now())
	events.At(s.events, began).Eventf(pod, corev1.EventTypeNormal, "Scheduled", "Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, t.node)
	return time.Time{}, nil
}

func (s *Scheduler) preempt(ctx context.Context, pod *corev1.Pod, p *placement.Preemption) error {
	for _, victim := range p.Victims {
		if victim.DeletionTimestamp != nil {
			continue
		}
		message := corev1.DefaultSchedulerName + ": preempting to accommodate a higher priority pod"
		if err := controller.Disrupt(ctx, s.client, victim, corev1.PodReasonPreemptionByScheduler, message); err != nil {
			return fmt.Errorf("preemption: %w", err)
		}
		s.events.Eventf(victim, corev1.EventTypeNormal, "Preempted", "Preempted by pod %s on node %s", pod.UID, p.Node)
	}
	return nil
}

// report tells a pod why it has no node.
func (s *Scheduler) report(ctx context.Context, t *task) error {
	pod := t.pod.Object.DeepCopy()
	if t.failure.news {
		s.events.Event(pod, corev1.EventTypeWarning, "FailedScheduling", t.failure.message)
	}
	changed := podstatus.SetCondition(&pod.Status, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, ObservedGeneration: pod.Generation,
		Reason: t.failure.reason, Message: t.failure.message,
	}, time.Now())
	if !changed && pod.Status.NominatedNodeName == t.nominated {
		return nil
	}
	pod.Status.NominatedNodeName = t.nominated
	_, err := s.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
