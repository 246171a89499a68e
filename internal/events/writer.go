// Package events records Events for a process that makes thousands in a second.
//
// client-go's broadcaster writes one at a time, and drops those that find a thousand
// waiting. This writes many at once, in order for each object. Repeats are counted,
// merged and rate-limited by client-go's correlator, as everywhere else.
package events

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/coracle/coracle/internal/timing"
)

const (
	// Lanes is how many writes can be under way.
	Lanes = 128
	// longestLane bounds the memory that an absent API server costs.
	longestLane = 2000
	// A write that gets no answer is tried for about two minutes.
	attempts                 = 16
	firstRetry, longestRetry = 200 * time.Millisecond, 10 * time.Second
)

// Writer sends the events of its recorders to an API server. It has goroutines only while events wait.
type Writer struct {
	ctx        context.Context
	cancel     context.CancelFunc
	client     typed.EventsGetter
	correlator *record.EventCorrelator
	seed       maphash.Seed
	writing    sync.WaitGroup

	mu sync.Mutex
	// waiting has an entry for each lane whose goroutine runs.
	waiting map[uint64][]*corev1.Event
}

// NewWriter makes a writer that works until ctx ends or it is shut down.
func NewWriter(ctx context.Context, client typed.EventsGetter) *Writer {
	w := &Writer{client: client, correlator: record.NewEventCorrelator(clock.RealClock{}), seed: maphash.MakeSeed(), waiting: map[uint64][]*corev1.Event{}}
	w.ctx, w.cancel = context.WithCancel(ctx)
	return w
}

// Shutdown gives up the events that wait, and returns once no write is under way.
func (w *Writer) Shutdown() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.writing.Wait()
}

func (w *Writer) add(event *corev1.Event) {
	lane := maphash.String(w.seed, event.InvolvedObject.Name) % Lanes
	w.mu.Lock()
	defer w.mu.Unlock()
	queue, running := w.waiting[lane]
	switch {
	case w.ctx.Err() != nil:
	case len(queue) >= longestLane:
		klog.FromContext(w.ctx).Error(nil, "Dropped an event, since too many wait", "event", klog.KObj(event), "reason", event.Reason)
	default:
		if w.waiting[lane] = append(queue, event); !running {
			w.writing.Go(func() { w.drain(lane) })
		}
	}
}

func (w *Writer) drain(lane uint64) {
	for event := w.next(lane); event != nil; event = w.next(lane) {
		err := w.write(event)
		if err != nil && w.ctx.Err() == nil && !apierrors.IsAlreadyExists(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			klog.FromContext(w.ctx).Error(err, "Could not record an event", "event", klog.KObj(event), "reason", event.Reason)
		}
	}
}

func (w *Writer) next(lane uint64) (event *corev1.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.waiting[lane]
	if len(queue) == 0 || w.ctx.Err() != nil {
		delete(w.waiting, lane)
		return nil
	}
	event, queue[0], w.waiting[lane] = queue[0], nil, queue[1:]
	return event
}

func (w *Writer) write(event *corev1.Event) error {
	merged, err := w.correlator.EventCorrelate(event)
	if err != nil || merged.Skip {
		return err
	}
	for attempt := 1; ; attempt++ {
		stored, err := w.send(merged)
		if err == nil {
			w.correlator.UpdateState(stored)
			return nil
		}
		if _, refused := errors.AsType[*apierrors.StatusError](err); refused || attempt == attempts {
			return err
		}
		select {
		case <-w.ctx.Done():
			return err
		case <-time.After(timing.Doubling(firstRetry, longestRetry, attempt)):
		}
	}
}

// send raises the count of an earlier event, or makes a new one if there is none any more.
func (w *Writer) send(merged *record.EventCorrelateResult) (*corev1.Event, error) {
	event, client := merged.Event, w.client.Events(merged.Event.Namespace)
	if event.Count > 1 {
		if stored, err := client.Patch(w.ctx, event.Name, types.StrategicMergePatchType, merged.Patch, metav1.PatchOptions{}); !apierrors.IsNotFound(err) {
			return stored, err
		}
	}
	event.ResourceVersion = ""
	return client.Create(w.ctx, event, metav1.CreateOptions{})
}
