package agent

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
)

// requestTimeout bounds a write, which would otherwise hang on a cut cable.
const requestTimeout = 10 * time.Second

// reporting is a worker's side of its talk with the API. It has one write under
// way at most, and the pod never waits for it.
type reporting struct {
	// status is the latest that the worker has worked out.
	status  v1.PodStatus
	writing bool
	// newer is a pod with a later status than that of the write under way, which takes it if it had to wait its turn.
	newer atomic.Pointer[v1.Pod]
	// retryAt follows a failed write. A newer copy of the pod clears it.
	retryAt time.Time
	// sent is the last status that the API took, and storedAs the version that it became.
	// The API may drop a field, and that must not look like news for ever.
	sent     *v1.PodStatus
	storedAs string
	// newSandbox is set from the making of a sandbox until its first containers have started.
	newSandbox bool
	deleted    bool
}

// report brings the API in line with the pod's state. It returns when to try again, or zero.
func (w *worker) report(ctx context.Context, now time.Time) (retryAt time.Time) {
	stored := w.state.Pod
	w.status = lifecycle.Status(w.state, &w.status, now)
	pod := stored
	if !w.writing && w.status.Phase == stored.Status.Phase && equality.Semantic.DeepEqual(&w.status, &stored.Status) {
		// A pod at rest is held once.
		w.status, w.sent, w.storedAs = stored.Status, &stored.Status, stored.ResourceVersion
	} else {
		pod = new(*stored)
		pod.Status = w.status
	}
	w.view.Store(&view{pod: pod, probes: w.state.Probes()})
	// Like the kubelet, report a new address together with the containers that use it.
	w.newSandbox = w.newSandbox && w.state.Starting() && !w.state.Stopping()
	switch {
	case w.state.Gone:
	case w.state.Unsettled(), w.newSandbox && stored.Status.StartTime != nil:
		return time.Time{}
	case w.writing:
		w.newer.Store(pod)
		return time.Time{}
	case now.Before(w.retryAt):
		return w.retryAt
	case pod != stored && !w.known():
		w.updateStatus(ctx, *pod)
		return time.Time{}
	case w.state.Released() && stored.DeletionTimestamp != nil && !w.deleted:
		w.delete(ctx)
		return time.Time{}
	}
	if w.state.Released() {
		closeOnce(w.settled)
	}
	return time.Time{}
}

func closeOnce(c chan struct{}) {
	select {
	case <-c:
	default:
		close(c)
	}
}

// known says that the API has the worker's status.
func (w *worker) known() bool {
	if w.state.Pod.ResourceVersion == w.storedAs {
		return equality.Semantic.DeepEqual(&w.status, w.sent)
	}
	return equality.Semantic.DeepEqual(&w.status, &w.state.Pod.Status)
}

// updateStatus rests on the pod's version, so it cannot undo what another writer has just added.
func (w *worker) updateStatus(ctx context.Context, pod v1.Pod) {
	w.write(ctx, "post the pod's status", func(ctx context.Context, waited bool) (func(), error) {
		if newer := w.newer.Load(); waited && newer != nil {
			pod = *newer
		}
		sent := pod.Status
		updated, err := w.agent.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{FieldManager: Component})
		return func() {
			w.sent, w.storedAs = &sent, updated.ResourceVersion
			w.setPod(updated)
		}, err
	})
}

// delete completes the deletion that a user began.
func (w *worker) delete(ctx context.Context) {
	pod := w.state.Pod
	w.write(ctx, "delete the pod", func(ctx context.Context, _ bool) (func(), error) {
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		return func() { w.deleted = true }, w.agent.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	})
}

func (w *worker) write(ctx context.Context, what string, request func(ctx context.Context, waited bool) (succeeded func(), err error)) {
	w.writing = true
	basis := w.state.Pod
	w.task(ctx, func(ctx context.Context) func() {
		succeeded, err := w.agent.inTurn(ctx, request)
		// Those two only mean that the watch has news on its way.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			w.logError(ctx, fmt.Errorf("%s: %w", what, err))
		}
		return func() {
			w.writing = false
			w.newer.Store(nil)
			if err == nil {
				succeeded()
			} else if w.state.Pod == basis {
				w.retryAt = time.Now().Add(retryDelay)
			}
		}
	})
}

// inTurn starts a request's time only once its turn has come, so that a long line makes no write fail.
func (a *Agent) inTurn(ctx context.Context, request func(ctx context.Context, waited bool) (func(), error)) (func(), error) {
	waited := a.Turns != nil && !a.Turns.TryAcquire(1)
	if waited {
		if err := a.Turns.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	}
	if a.Turns != nil {
		defer a.Turns.Release(1)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request(ctx, waited)
}
