package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/coracle/coracle/internal/view"
)

func field(name, value string) string { return fields.OneTermEqualSelector(name, value).String() }

// events are an object's, oldest first.
type events []*corev1.Event

func eventsOf(v *view.View, object metav1.Object) events {
	found, _ := view.Where[*corev1.Event](v, object.GetNamespace(), field("involvedObject.uid", string(object.GetUID())))
	return slices.SortedStableFunc(slices.Values(found), func(a, b *corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
}

// latest returns the newest event with one of these reasons, or nil.
func (all events) latest(reasons ...string) *corev1.Event {
	for _, event := range slices.Backward(all) {
		if slices.Contains(reasons, event.Reason) {
			return event
		}
	}
	return nil
}

func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}

func occurrences(event *corev1.Event) int32 {
	if event.Series != nil {
		return event.Series.Count
	}
	return max(event.Count, 1)
}

// quote gives an event with its count and its real times, which kubectl's "x2 over 111s" hides.
func quote(event *corev1.Event, now time.Time) string {
	times := "at " + when(lastSeen(event), now)
	if n := occurrences(event); n > 1 {
		first := cmp.Or(event.FirstTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
		times = fmt.Sprintf("%d times, first at %s and last %s", n, when(first, now), times)
	}
	return fmt.Sprintf("%s, %s: %s", event.Reason, times, strings.TrimSpace(event.Message))
}

// recall adds the latest warnings to the history, apart from those with the given reasons.
func (e *Explanation) recall(v *view.View, all events, except ...string) {
	warnings := slices.DeleteFunc(slices.Clone(all), func(event *corev1.Event) bool {
		return event.Type != corev1.EventTypeWarning || slices.Contains(except, event.Reason)
	})
	for _, event := range warnings[max(len(warnings)-5, 0):] {
		e.History = append(e.History, quote(event, v.Now))
	}
}

// heldByFinalizers explains a deleted object that finalizers hold, and says whether it is one.
func (e *Explanation) heldByFinalizers(v *view.View, object metav1.Object) bool {
	if object.GetDeletionTimestamp() == nil || len(object.GetFinalizers()) == 0 {
		return false
	}
	e.is(Finalizers, "is deleted, but is held by the finalizer %s", some(object.GetFinalizers()))
	e.show("Deletion", "It was due to go at %s.", when(object.GetDeletionTimestamp().Time, v.Now))
	if slices.Contains(object.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		e.then("It goes once the objects that it owns have gone.")
		return true
	}
	e.then("Each finalizer is removed by the controller that added it, once that has cleaned up. Check that the controller runs.")
	e.then(`To give up on that cleaning: %s`, e.kubectl(`patch %s %s --type merge -p '{"metadata":{"finalizers":null}}'`, strings.ToLower(e.Kind), e.Name))
	return true
}
