package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// slowAPI is away until a time, and then takes a second for each write.
type slowAPI struct {
	typed.EventInterface
	awayUntil time.Time

	mu      sync.Mutex
	reasons map[string][]string
	patches int
	last    *corev1.Event
}

func (s *slowAPI) Events(string) typed.EventInterface { return s }

func (s *slowAPI) Create(_ context.Context, event *corev1.Event, _ metav1.CreateOptions) (*corev1.Event, error) {
	if time.Now().Before(s.awayUntil) {
		return nil, errors.New("connection refused")
	}
	time.Sleep(time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reasons[event.InvolvedObject.Name] = append(s.reasons[event.InvolvedObject.Name], event.Reason)
	s.last = event
	return event, nil
}

func (s *slowAPI) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*corev1.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.patches++
	return &corev1.Event{}, nil
}

func TestABurstIsWrittenWholeAndInOrderThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pods = 2000
		api := &slowAPI{awayUntil: time.Now().Add(time.Minute), reasons: map[string][]string{}}
		w := NewWriter(t.Context(), api)
		defer w.Shutdown()
		recorder := w.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: "test"})
		for pod := range pods {
			for _, reason := range []string{"Pulled", "Created", "Started", "Started"} {
				recorder.Event(&corev1.ObjectReference{Kind: "Pod", Name: fmt.Sprint("pod-", pod)}, corev1.EventTypeNormal, reason, "100%")
			}
		}
		w.writing.Wait()
		for pod, reasons := range api.reasons {
			if !slices.Equal(reasons, []string{"Pulled", "Created", "Started"}) {
				t.Fatalf("%s has the events %v", pod, reasons)
			}
		}
		if len(api.reasons) != pods || api.patches != pods {
			t.Errorf("%d pods have events, and %d repeats were counted", len(api.reasons), api.patches)
		}
	})
}

func TestAnEventThatIsDatedSortsBeforeThoseSince(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &slowAPI{reasons: map[string][]string{}}
		w := NewWriter(t.Context(), api)
		defer w.Shutdown()
		write := func(recorder record.EventRecorder, reason string) *corev1.Event {
			recorder.Event(&corev1.ObjectReference{Kind: "Pod", Name: "p"}, corev1.EventTypeNormal, reason, "")
			time.Sleep(time.Minute)
			api.mu.Lock()
			defer api.mu.Unlock()
			return api.last
		}
		recorder, before := w.NewRecorder(runtime.NewScheme(), corev1.EventSource{}), time.Now().Add(-time.Second)
		pulled, scheduled := write(recorder, "Pulled"), write(At(recorder, before), "Scheduled")
		if scheduled.Name >= pulled.Name || !scheduled.LastTimestamp.Time.Equal(before) {
			t.Errorf("%s of %v does not come before %s", scheduled.Name, scheduled.LastTimestamp, pulled.Name)
		}
	})
}
