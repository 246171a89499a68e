package agent

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/objects"
	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
)

// retryDelay follows a failure to reach the API or to read the runtime.
const retryDelay = time.Second

// worker owns one pod. Its state changes only in functions given to send, and
// whatever takes time runs as a task, which sends back its result.
type worker struct {
	agent   *Agent
	uid     types.UID
	mailbox mailbox
	sources *objects.Reader
	// view is for other goroutines.
	view atomic.Pointer[view]
	// released is closed when the pod holds nothing on the node, and settled when the API knows that.
	released, settled chan struct{}

	// The rest belongs to whoever drains the mailbox.

	state    *lifecycle.State
	admitted bool
	// refusedGeneration is the last of the pod's whose resize did not fit. Retries earn no further event.
	refusedGeneration int64
	// resizing is set from the grant of a resize to its end.
	resizing bool
	// stale is set when the runtime has to be read again.
	stale bool
	timer *time.Timer
	// startup calls off the work towards starting the pod, and hooks the preStop hooks.
	startup context.CancelFunc
	hooks   map[string]context.CancelFunc
	// mounting calls off the Mount that is under way.
	mounting context.CancelFunc
	reporting
	removing, removed bool
}

// view is what a worker shows of its pod.
type view struct {
	pod    *v1.Pod
	probes []probe.Record
}

func (a *Agent) newWorker(pod *v1.Pod) *worker {
	w := &worker{
		agent: a, uid: pod.UID, stale: true, released: make(chan struct{}), settled: make(chan struct{}),
		state: lifecycle.New(pod, a.Description.Address, a.TimeScale, time.Now()), reporting: reporting{status: pod.Status},
	}
	w.view.Store(&view{pod: pod})
	w.sources = a.objects.Reader(pod.Namespace, func() { w.send(w.state.SourcesChanged) })
	// A pod that an earlier agent let in is not judged again, and has its room before any new one.
	if w.admitted = pod.Status.StartTime != nil || w.state.Stopping(); w.admitted && !podstatus.Finished(pod) {
		a.ledger.hold(w.state.Allocated())
	}
	return w
}

// send runs change, and then has the worker think again. It never blocks.
func (w *worker) send(change func()) {
	if w.mailbox.post(change) {
		w.agent.tasks.spawn(w.drain)
	}
}

func (w *worker) poke() { w.send(func() {}) }

func (w *worker) drain(ctx context.Context) {
	for ctx.Err() == nil {
		changes := w.mailbox.take()
		if len(changes) == 0 {
			return
		}
		for _, change := range changes {
			change()
		}
		if !w.removed {
			w.wakeAt(w.sync(ctx, time.Now()))
		}
	}
}

// task runs work on a goroutine of its own, and sends what it returns.
// The work must not touch the worker's state. The result calls it off.
func (w *worker) task(ctx context.Context, work func(context.Context) (then func())) context.CancelFunc {
	ctx, cancel := context.WithCancel(ctx)
	w.agent.tasks.spawn(func(context.Context) {
		defer cancel()
		w.send(work(ctx))
	})
	return cancel
}

func (w *worker) wakeAt(t time.Time) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	if !t.IsZero() {
		w.timer = time.AfterFunc(timing.Nap(t), w.poke)
	}
}

// sync takes one look at the pod, and says when the next is due.
func (w *worker) sync(ctx context.Context, now time.Time) (wakeAt time.Time) {
	if w.stale {
		if err := w.observe(ctx, now); err != nil {
			w.logError(ctx, err)
			return now.Add(retryDelay)
		}
		w.stale = false
	}
	w.allocate(ctx)
	var plan lifecycle.Plan
	for more := true; more; more = len(plan.Actions) > 0 {
		plan = lifecycle.Decide(w.state, now)
		for _, action := range plan.Actions {
			w.state.Begin(action, now)
			w.act(ctx, action)
		}
	}
	if w.state.Stopping() {
		callOff(w.startup, w.mounting)
	}
	w.noteResized()
	if w.state.Released() && w.state.Gone {
		w.remove(ctx)
	}
	return timing.Sooner(plan.WakeAt, w.report(ctx, now))
}

func callOff(tasks ...context.CancelFunc) {
	for _, cancel := range tasks {
		if cancel != nil {
			cancel()
		}
	}
}

// setPod takes in a copy of the pod, unless it has seen a later one.
func (w *worker) setPod(pod *v1.Pod) {
	old := w.state.Pod
	if !objects.Newer(pod, old) {
		// The informer's copy has no managedFields, and is kept anyway.
		if pod.ResourceVersion == old.ResourceVersion && pod.ManagedFields == nil {
			w.state.SetPod(pod)
		}
		return
	}
	w.state.SetPod(pod)
	w.retryAt = time.Time{}
	newContainers := len(pod.Spec.EphemeralContainers) != len(old.Spec.EphemeralContainers)
	if newContainers || !maps.Equal(pod.Labels, old.Labels) || !maps.Equal(pod.Annotations, old.Annotations) {
		w.state.SourcesChanged()
	}
	// The pull of an image that the spec no longer names may never end by itself.
	for _, c := range w.state.Containers {
		if was := lifecycle.SpecIn(old, c.Spec.Name); was != nil && was.Image != c.Spec.Image && c.Starting() {
			callOff(w.startup)
		}
	}
}

// end passes the node's verdict on the pod.
func (w *worker) end(ending lifecycle.Ending) {
	if w.state.End(ending) && ending.Reason != lifecycle.Terminated {
		w.recorder("").warn(string(ending.Reason), "%s", ending.Message)
	}
}

// remove deletes the records and files of a pod that the API no longer has, and then the worker.
func (w *worker) remove(ctx context.Context) {
	if w.removing {
		return
	}
	w.removing = true
	w.task(ctx, func(ctx context.Context) func() {
		for {
			err := w.erase(ctx)
			if err == nil {
				break
			}
			w.logError(ctx, fmt.Errorf("remove what is left of the pod: %w", err))
			if await(ctx, nil, 10*retryDelay); ctx.Err() != nil {
				break
			}
		}
		return func() {
			w.removed = true
			w.agent.forget(w)
		}
	})
}

func (w *worker) logError(ctx context.Context, err error) {
	if ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Will retry", "pod", klog.KObj(w.view.Load().pod))
	}
}
