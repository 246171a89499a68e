package core

import (
	"cmp"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func events() kind.Kind {
	return &kind.Of[*corev1.Event]{
		Version:        corev1.SchemeGroupVersion,
		Resource:       "events",
		ShortNames:     []string{"ev"},
		Name:           check.PathSegmentName,
		Validate:       eventRules("reportingComponent"),
		CreateOnUpdate: true,
		Collection:     rest.Unsupported,
		Lifetime:       time.Hour,
		Columns: []table.Column{
			table.Text("Last Seen"), table.Text("Type"), table.Text("Reason"), table.Text("Object"), table.Wide("Subobject"),
			table.Wide("Source"), table.Text("Message"), table.Wide("First Seen"), table.Wide("Count"),
			{Name: "Name", Type: "string", Format: "name", Priority: 1},
		},
		Row: eventRow,
		Fields: map[string]func(*corev1.Event) string{
			"involvedObject.kind":            func(e *corev1.Event) string { return e.InvolvedObject.Kind },
			"involvedObject.namespace":       func(e *corev1.Event) string { return e.InvolvedObject.Namespace },
			"involvedObject.name":            func(e *corev1.Event) string { return e.InvolvedObject.Name },
			"involvedObject.uid":             func(e *corev1.Event) string { return string(e.InvolvedObject.UID) },
			"involvedObject.apiVersion":      func(e *corev1.Event) string { return e.InvolvedObject.APIVersion },
			"involvedObject.resourceVersion": func(e *corev1.Event) string { return e.InvolvedObject.ResourceVersion },
			"involvedObject.fieldPath":       func(e *corev1.Event) string { return e.InvolvedObject.FieldPath },
			"reason":                         func(e *corev1.Event) string { return e.Reason },
			"reportingComponent":             func(e *corev1.Event) string { return e.ReportingController },
			"source":                         func(e *corev1.Event) string { return cmp.Or(e.Source.Component, e.ReportingController) },
			"type":                           func(e *corev1.Event) string { return e.Type },
		},
		Alias: &kind.Alias[*corev1.Event]{
			Version: eventsv1.SchemeGroupVersion,
			Install: func(s *runtime.Scheme) error {
				return errors.Join(
					kind.Convert(s, &eventsv1.EventList{}, &corev1.EventList{}, toCoreEvent),
					kind.Convert(s, &corev1.EventList{}, &eventsv1.EventList{}, fromCoreEvent))
			},
			Fields:         eventAliasFields(),
			Validate:       eventRules("reportingController"),
			ValidateCreate: validateNewStyleEvent,
			ValidateUpdate: validateNewStyleEventUpdate,
		},
	}
}

func eventAliasFields() map[string]string {
	names := map[string]string{"reason": "reason", "reportingController": "reportingComponent", "type": "type"}
	for _, name := range []string{"kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"} {
		names["regarding."+name] = "involvedObject." + name
	}
	return names
}

func toCoreEvent(e *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: e.ObjectMeta, InvolvedObject: e.Regarding, Related: e.Related, Reason: e.Reason, Message: e.Note,
		Type: e.Type, Action: e.Action, EventTime: e.EventTime, Series: (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance, Source: e.DeprecatedSource,
		FirstTimestamp: e.DeprecatedFirstTimestamp, LastTimestamp: e.DeprecatedLastTimestamp, Count: e.DeprecatedCount,
	}
}

func fromCoreEvent(e *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta: e.ObjectMeta, Regarding: e.InvolvedObject, Related: e.Related, Reason: e.Reason, Note: e.Message,
		Type: e.Type, Action: e.Action, EventTime: e.EventTime, Series: (*eventsv1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance, DeprecatedSource: e.Source,
		DeprecatedFirstTimestamp: e.FirstTimestamp, DeprecatedLastTimestamp: e.LastTimestamp, DeprecatedCount: e.Count,
	}
}

func eventRow(e *corev1.Event) []any {
	first := cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time)
	last, count := cmp.Or(e.LastTimestamp.Time, first), cmp.Or(e.Count, 1)
	if e.Series != nil {
		last, count = e.Series.LastObservedTime.Time, e.Series.Count
	}
	object := strings.ToLower(e.InvolvedObject.Kind)
	if e.InvolvedObject.Name != "" {
		object += "/" + e.InvolvedObject.Name
	}
	source := cmp.Or(e.Source.Component, e.ReportingController)
	if instance := cmp.Or(e.Source.Host, e.ReportingInstance); instance != "" {
		source += ", " + instance
	}
	return []any{
		table.Since(last), e.Type, e.Reason, object, e.InvolvedObject.FieldPath, source, strings.TrimSpace(e.Message),
		table.Since(first), count, e.Name,
	}
}
