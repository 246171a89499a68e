// Package nodelifecycle notices when nodes fail, taints them by their
// conditions, and evicts the pods that do not tolerate a NoExecute taint.
package nodelifecycle

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/podstatus"
)

// New returns the controllers of node health and of taint eviction, and the clock that they share.
func New(env controller.Env) []controller.Controller {
	clock := newAwakeClock(MonitorPeriod(env.TimeScale))
	return []controller.Controller{clock, newMonitor(env, clock), newEvictor(env, clock)}
}

// monitor keeps nodes' conditions and taints true to their heartbeats.
type monitor struct {
	*controller.Loop
	client kubernetes.Interface
	events record.EventRecorder
	clock  *awakeClock
	pods   controller.Index[*corev1.Pod]

	mu      sync.Mutex
	tracker *tracker
}

func newMonitor(env controller.Env, clock *awakeClock) *monitor {
	m := &monitor{client: env.Client, events: env.Recorder("node-controller"), clock: clock, tracker: newTracker(env.TimeScale)}
	m.Loop = controller.NewLoop("node-lifecycle", 8, m.sync)
	m.pods = controller.PodsByNode(m.Loop, env)
	controller.Watch(m.Loop, env.Informers.Core().V1().Nodes().Informer(), m.nodeChanged)
	controller.Watch(m.Loop, env.Informers.Coordination().V1().Leases().Informer(), m.leaseChanged)
	return m
}

func (m *monitor) nodeChanged(old, cur *corev1.Node) {
	node := cur
	switch {
	case cur == nil:
		node = old
		m.events.Eventf(old, corev1.EventTypeNormal, "RemovingNode", "Node %s event: Removing Node %[1]s from Controller", old.Name)
	case old == nil:
		m.events.Eventf(cur, corev1.EventTypeNormal, "RegisteredNode", "Node %s event: Registered Node %[1]s in Controller", cur.Name)
	case status(old, corev1.NodeReady) == corev1.ConditionTrue && status(cur, corev1.NodeReady) != corev1.ConditionTrue:
		m.events.Eventf(cur, corev1.EventTypeNormal, "NodeNotReady", "Node %s status is now: NodeNotReady", cur.Name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range append(m.tracker.observe(node.Name, cur, m.clock.now()), node.Name) {
		m.Add(controller.Key{Name: name})
	}
}

// leaseChanged queues nothing: a node is looked at when its grace period would end.
func (m *monitor) leaseChanged(old, cur *coordinationv1.Lease) {
	if cur == nil || cur.Namespace != corev1.NamespaceNodeLease || old != nil && old.Spec.RenewTime.Equal(cur.Spec.RenewTime) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tracker.hear(cur.Name, m.clock.now())
}

func (m *monitor) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	m.mu.Lock()
	p := m.tracker.plan(key.Name, m.clock.now())
	m.mu.Unlock()
	if p == nil {
		return time.Time{}, nil
	}
	nodes := m.client.CoreV1().Nodes()
	if p.silent {
		_, err := nodes.UpdateStatus(ctx, Silenced(p.node, time.Now()), metav1.UpdateOptions{})
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	if taints := Taints(p.node, p.evict, time.Now()); !slices.Equal(taints, p.node.Spec.Taints) {
		node := p.node.DeepCopy()
		node.Spec.Taints = taints
		_, err := nodes.Update(ctx, node, metav1.UpdateOptions{})
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	if p.markPods {
		if err := m.markPods(ctx, p.node); err != nil {
			return time.Time{}, err
		}
	}
	return m.clock.real(p.wakeAt), nil
}

// markPods takes an unready node's pods out of their Services. It does so once
// for each failure, so as not to fight an agent that still runs them.
func (m *monitor) markPods(ctx context.Context, node *corev1.Node) (err error) {
	for _, pod := range m.pods.Get(node.Name) {
		if !podstatus.Ready(pod) {
			continue
		}
		pod = pod.DeepCopy()
		unready := *podstatus.Condition(&pod.Status, corev1.PodReady)
		unready.Status = corev1.ConditionFalse
		podstatus.SetCondition(&pod.Status, unready, time.Now())
		_, failed := m.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		if failed == nil {
			m.events.Event(pod, corev1.EventTypeWarning, "NodeNotReady", "Node is not ready")
		}
		err = errors.Join(err, controller.IgnoreNotFound(failed))
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.tracker.markedPods(node)
	}
	return err
}
