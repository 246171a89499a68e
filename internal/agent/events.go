package agent

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/agent/lifecycle"
)

// recorder writes the events of a pod or one of its containers. Tasks may use it.
type recorder struct {
	events record.EventRecorder
	about  *v1.ObjectReference
}

// recorder is for the named container, or for the pod if the name is empty.
func (w *worker) recorder(container string) recorder {
	pod := w.state.Pod
	about := &v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}
	if c := w.state.Container(container); c != nil {
		list := "initContainers"
		switch c.Role {
		case lifecycle.Regular:
			list = "containers"
		case lifecycle.Ephemeral:
			list = "ephemeralContainers"
		}
		about.FieldPath = fmt.Sprintf("spec.%s{%s}", list, container)
	}
	return recorder{w.agent.Events, about}
}

func (r recorder) event(kind, reason, message string) { r.events.Event(r.about, kind, reason, message) }

func (r recorder) note(reason, format string, args ...any) {
	r.event(v1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (r recorder) warn(reason, format string, args ...any) {
	r.event(v1.EventTypeWarning, reason, fmt.Sprintf(format, args...))
}
