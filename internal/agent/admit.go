package agent

import (
	"context"
	"fmt"
	"maps"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/scheduler/placement"
)

// ledger records what room the node has given to which pods.
type ledger struct {
	mu   sync.Mutex
	pods map[types.UID]placement.Footprint
	// deferred has, for each pod whose resize waits for room, a way to wake its worker.
	deferred map[types.UID]func()
}

// hold gives a pod its room without asking whether there is any.
func (l *ledger) hold(pod *v1.Pod) {
	l.reserve(pod, func([]placement.Footprint) *placement.Rejection { return nil }, nil)
}

// reserve gives a pod its room, in place of any that it had, unless judge objects.
// Then retry, unless nil, is called when room may have come free.
func (l *ledger) reserve(pod *v1.Pod, judge func(others []placement.Footprint) *placement.Rejection, retry func()) *placement.Rejection {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pods == nil {
		l.pods, l.deferred = map[types.UID]placement.Footprint{}, map[types.UID]func(){}
	}
	others := make([]placement.Footprint, 0, len(l.pods))
	for uid, other := range l.pods {
		if uid != pod.UID {
			others = append(others, other)
		}
	}
	rejection := judge(others)
	if rejection == nil {
		l.pods[pod.UID] = placement.FootprintOf(pod)
	} else if retry != nil {
		l.deferred[pod.UID] = retry
	}
	return rejection
}

func (l *ledger) release(uid types.UID) {
	l.mu.Lock()
	delete(l.pods, uid)
	l.mu.Unlock()
	l.retryResizes()
}

func (l *ledger) retryResizes() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for uid, retry := range l.deferred {
		delete(l.deferred, uid)
		retry()
	}
}

// sized is the node's object with the size that the agent knows, which the API may not yet.
func (a *Agent) sized() *v1.Node {
	node := *a.Node()
	node.Status.Allocatable = node.Status.Allocatable.DeepCopy()
	if node.Status.Allocatable == nil {
		node.Status.Allocatable = v1.ResourceList{}
	}
	maps.Copy(node.Status.Allocatable, a.Health().Allocatable)
	return &node
}

// allocate lets a new pod in or rejects it, and answers a request to resize.
func (w *worker) allocate(ctx context.Context) {
	switch {
	case w.state.Stopping():
	case !w.admitted:
		w.admitted = true
		w.state.Grant()
		if reason, message := w.agent.admit(ctx, w.state.Pod); reason != "" {
			w.recorder("").warn(reason, "%s", message)
			if reason != string(lifecycle.NodeShutdown) {
				message = "Pod was rejected: " + message
			}
			w.state.End(lifecycle.Ending{Reason: lifecycle.Reason(reason), Message: message, Rejected: true})
		}
	case w.state.WantsResize():
		w.requestResize()
	}
}

// admit gives a new pod its room, or the reason why it may not run here.
func (a *Agent) admit(ctx context.Context, pod *v1.Pod) (reason, message string) {
	a.mu.Lock()
	shuttingDown := a.shuttingDown
	a.mu.Unlock()
	if shuttingDown {
		return string(lifecycle.NodeShutdown), "Pod was rejected as the node is shutting down."
	}
	if os := pod.Spec.OS; os != nil && string(os.Name) != a.Description.Info.OperatingSystem {
		return "PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS"
	}
	if err := podspec.CheckSysctls(pod, a.Settings().UnsafeSysctls); err != nil {
		return "SysctlForbidden", err.Error()
	}
	if conditions := a.Health().Refuses(pod); len(conditions) > 0 {
		return string(lifecycle.Evicted), fmt.Sprintf("The node had condition: %v. ", conditions)
	}
	rejection := a.fit(pod)
	// The scheduler may have seen a change to the node that has not arrived here.
	if rejection != nil && a.reporter.Fetch(ctx) == nil {
		rejection = a.fit(pod)
	}
	if rejection == nil {
		return "", ""
	}
	return kubeletWords(rejection)
}

func (a *Agent) fit(pod *v1.Pod) *placement.Rejection {
	node := a.sized()
	return a.ledger.reserve(pod, func(others []placement.Footprint) *placement.Rejection {
		if rejections := placement.Admit(node, others, pod); len(rejections) > 0 {
			return &rejections[0]
		}
		return nil
	}, nil)
}

func kubeletWords(r *placement.Rejection) (reason, message string) {
	switch r.Code {
	case placement.TooManyPods:
		return "OutOfpods", shortage(v1.ResourcePods, 1, r.Used, r.Capacity)
	case placement.Insufficient:
		return "OutOf" + string(r.Resource), shortage(r.Resource, r.Need, r.Used, r.Capacity)
	case placement.HostPort:
		return "NodePorts", "Predicate NodePorts failed: " + r.Summary()
	case placement.Tainted:
		return "TaintToleration", "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate"
	}
	return "NodeAffinity", "Predicate NodeAffinity failed: " + r.Summary()
}

func shortage(resource v1.ResourceName, need, used, capacity int64) string {
	return fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", resource, need, used, capacity)
}
