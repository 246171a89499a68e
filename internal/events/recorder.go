package events

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/klog/v2"
)

// NewRecorder makes a recorder for one source. scheme names the kinds of its objects.
func (w *Writer) NewRecorder(scheme *runtime.Scheme, source corev1.EventSource) record.EventRecorderLogger {
	return &recorder{w, scheme, source, klog.FromContext(w.ctx), time.Now}
}

type recorder struct {
	writer *Writer
	scheme *runtime.Scheme
	source corev1.EventSource
	logger klog.Logger
	now    func() time.Time
}

// At has a Writer's recorder date its events, and leaves any other as it is. Events are listed by their
// time, so one that tells of a write needs a time from before others could act on that write.
func At(events record.EventRecorder, at time.Time) record.EventRecorder {
	if r, ours := events.(*recorder); ours {
		return recorder{r.writer, r.scheme, r.source, r.logger, func() time.Time { return at }}
	}
	return events
}

func (r recorder) WithLogger(logger klog.Logger) record.EventRecorderLogger {
	r.logger = logger
	return r
}

func (r recorder) Event(obj runtime.Object, kind, reason, message string) {
	r.AnnotatedEventf(obj, nil, kind, reason, "%s", message)
}

func (r recorder) Eventf(obj runtime.Object, kind, reason, format string, args ...any) {
	r.AnnotatedEventf(obj, nil, kind, reason, format, args...)
}

func (r recorder) AnnotatedEventf(obj runtime.Object, annotations map[string]string, kind, reason, format string, args ...any) {
	about, err := reference.GetReference(r.scheme, obj)
	if err != nil {
		r.logger.Error(err, "Could not name the object of an event", "reason", reason)
		return
	}
	now := metav1.NewTime(r.now())
	r.writer.add(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault), Name: util.GenerateEventName(about.Name, now.UnixNano()), Annotations: annotations,
		},
		InvolvedObject: *about, Type: kind, Reason: reason, Message: fmt.Sprintf(format, args...),
		Source: r.source, ReportingController: r.source.Component, ReportingInstance: r.source.Host,
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
}
