package core

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// eventRules are the lenient rules that old clients rely on. The two formats name the reporter differently.
func eventRules(reporter string) func(check.At, *corev1.Event) {
	return func(at check.At, e *corev1.Event) { validateEvent(at, e, reporter) }
}

func validateEvent(at check.At, e *corev1.Event, reporter string) {
	const mismatch = "does not match event.namespace"
	about, namespace := at.Child("involvedObject", "namespace"), e.InvolvedObject.Namespace
	if e.EventTime.IsZero() {
		if e.Namespace != cmp.Or(namespace, metav1.NamespaceDefault) {
			about.Invalid(namespace, mismatch)
		}
		return
	}
	if namespace == "" && e.Namespace != metav1.NamespaceDefault && e.Namespace != metav1.NamespaceSystem {
		about.Invalid(namespace, mismatch)
	}
	at.RequireSet(e, "reportingInstance", "action", "reason")
	at.Child(reporter).Needs(e.ReportingController, check.Qualified)
	limit := func(name, text string, most int) {
		if len(text) > most {
			at.Child(name).Invalidf("", "can have at most %d characters", most)
		}
	}
	limit("reportingInstance", e.ReportingInstance, 128)
	limit("action", e.Action, 128)
	limit("reason", e.Reason, 128)
	limit("message", e.Message, 1024)
}

func validateNewStyleEvent(at check.At, e *corev1.Event) {
	at.Child("metadata", "name").May(e.Name, check.Subdomain)
	validateSeries(at, e.Series)
	at.RequireSet(e, "eventTime")
	if e.Type != corev1.EventTypeNormal && e.Type != corev1.EventTypeWarning {
		at.Child("type").Invalid("", "has invalid value: "+e.Type)
	}
	for _, name := range check.SetFields(e) {
		if slices.Contains([]string{"firstTimestamp", "lastTimestamp", "count", "source"}, name) {
			at.Child(name).Invalid("", "needs to be unset")
		}
	}
}

func validateSeries(at check.At, series *corev1.EventSeries) {
	if series == nil {
		return
	}
	if series.Count < 2 {
		at.Child("series", "count").Invalid("", "should be at least 2")
	}
	at.Child("series").RequireSet(series, "lastObservedTime")
}

func validateNewStyleEventUpdate(at check.At, e, old *corev1.Event) {
	if !check.Same(e.Series, old.Series) {
		validateSeries(at, e.Series)
	}
	at.KeepFields(e, old, "involvedObject", "reason", "message", "source", "firstTimestamp", "lastTimestamp", "count", "type",
		"action", "related", "reportingInstance")
	at.Child("reportingController").Immutable(e.ReportingController, old.ReportingController)
	if !e.EventTime.Truncate(time.Microsecond).Equal(old.EventTime.Truncate(time.Microsecond)) {
		at.Child("eventTime").Immutable(e.EventTime, old.EventTime)
	}
}
