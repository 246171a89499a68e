package nodelifecycle

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/scheduler/placement"
	"github.com/coracle/coracle/internal/timescale"
)

// Stay is how long a pod may remain on a node.
type Stay struct {
	// Taint is the NoExecute taint that ends the stay soonest, or nil if none does.
	Taint *corev1.Taint
	// For is unscaled, and zero if the pod does not tolerate Taint at all.
	For time.Duration
}

// longestToleration keeps seconds from overflowing a Duration, or a time that it is added to.
const longestToleration = math.MaxInt32

// Tolerance says how long a pod may stay under the given taints. The first toleration that matches a taint decides for it.
func Tolerance(pod *corev1.Pod, taints []corev1.Taint) (stay Stay) {
	for i := range taints {
		taint := &taints[i]
		if taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		match := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return placement.Tolerates(&t, taint) })
		if match < 0 {
			return Stay{Taint: taint}
		}
		if seconds := pod.Spec.Tolerations[match].TolerationSeconds; seconds != nil {
			if limit := time.Duration(min(max(*seconds, 0), longestToleration)) * time.Second; stay.Taint == nil || limit < stay.For {
				stay = Stay{Taint: taint, For: limit}
			}
		}
	}
	return stay
}

// evictor deletes pods whose stay is over.
type evictor struct {
	*controller.Loop
	client kubernetes.Interface
	events record.EventRecorder
	clock  *awakeClock
	scale  timescale.Scale
	nodes  corelisters.NodeLister
	pods   corelisters.PodLister

	mu         sync.Mutex
	countdowns map[controller.Key]countdown
}

// countdown starts when the controller sees the taint, not when it was added,
// so time for which the control plane was down does not count.
type countdown struct {
	pod     types.UID
	started time.Time
	// evicted covers the time until the informer shows the deletion.
	evicted bool
}

func newEvictor(env controller.Env, clock *awakeClock) *evictor {
	nodes, pods := env.Informers.Core().V1().Nodes(), env.Informers.Core().V1().Pods()
	e := &evictor{
		client: env.Client, events: env.Recorder("taint-eviction-controller"), clock: clock, scale: env.TimeScale,
		nodes: nodes.Lister(), pods: pods.Lister(), countdowns: map[controller.Key]countdown{},
	}
	e.Loop = controller.NewLoop("taint-eviction", 8, e.sync)
	byNode := controller.PodsByNode(e.Loop, env)
	controller.Watch(e.Loop, nodes.Informer(), func(old, cur *corev1.Node) {
		if hasNoExecute(old) || hasNoExecute(cur) {
			for _, pod := range byNode.Get(cmp.Or(cur, old).Name) {
				e.Add(controller.KeyOf(pod))
			}
		}
	})
	controller.Watch(e.Loop, pods.Informer(), func(old, cur *corev1.Pod) {
		if pod := cmp.Or(cur, old); hasNoExecute(e.nodeOf(pod)) {
			e.Add(controller.KeyOf(pod))
		}
	})
	return e
}

func hasNoExecute(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
}

// nodeOf is nil if the pod has no node, or one that does not exist.
func (e *evictor) nodeOf(pod *corev1.Pod) *corev1.Node {
	if pod.Spec.NodeName == "" {
		return nil
	}
	node, _ := e.nodes.Get(pod.Spec.NodeName)
	return node
}

func (e *evictor) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	pod, err := e.pods.Pods(key.Namespace).Get(key.Name)
	if err != nil || pod.DeletionTimestamp != nil {
		e.swap(key, countdown{})
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	var stay Stay
	if node := e.nodeOf(pod); node != nil {
		stay = Tolerance(pod, node.Spec.Taints)
	}
	count := e.swap(key, countdown{})
	if stay.Taint == nil {
		if count.pod == pod.UID && !count.evicted {
			e.events.Eventf(pod, corev1.EventTypeNormal, "TaintManagerEviction", "Cancelling deletion of Pod %s", key)
		}
		return time.Time{}, nil
	}
	if count.pod != pod.UID {
		count = countdown{pod: pod.UID, started: e.clock.now()}
	}
	defer func() { e.swap(key, count) }()
	if due := count.started.Add(e.scale.Of(stay.For)); e.clock.now().Before(due) {
		return e.clock.real(due), nil
	}
	if count.evicted {
		return time.Time{}, nil
	}
	if err := controller.Disrupt(ctx, e.client, pod, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint"); err != nil {
		return time.Time{}, err
	}
	count.evicted = true
	e.events.Eventf(pod, corev1.EventTypeNormal, "TaintManagerEviction", "Marking for deletion Pod %s", key)
	return time.Time{}, nil
}

// swap stores a pod's countdown, or forgets it if it is zero, and returns the one before.
func (e *evictor) swap(key controller.Key, next countdown) countdown {
	e.mu.Lock()
	defer e.mu.Unlock()
	old := e.countdowns[key]
	if next.pod == "" {
		delete(e.countdowns, key)
	} else {
		e.countdowns[key] = next
	}
	return old
}
