// Package controller holds what every controller shares: its view of the
// cluster, and the loop that queues keys and reads the state afresh.
package controller

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/journal"
	"github.com/coracle/coracle/internal/timescale"
)

// Controller runs until its context ends, and returns once its goroutines have.
type Controller interface {
	Run(ctx context.Context) error
}

// Env is a controller's view of the cluster. A constructor asks Informers for
// what it needs; the control plane starts them before it calls Run.
type Env struct {
	Client kubernetes.Interface
	// Config builds other clients. It has no rate limit.
	Config    *rest.Config
	Informers informers.SharedInformerFactory
	Events    Recorders
	TimeScale timescale.Scale
	// Usage spares the garbage collector a watch for each empty kind. Without it, every kind is watched.
	Usage Usage
	// Journal is told why a pod is about to be deleted. It may be nil.
	Journal *journal.Journal
	// Routes serves paths under /coracle/ on the API server, authorized as non-resource URLs.
	Routes *http.ServeMux
	// OnPodDeletion registers a function, which must not block, to hear who asks to delete a pod that is
	// not yet terminating. It hears before the write, which may still fail, and may hear of one twice.
	OnPodDeletion func(func(PodDeletion))
}

// Recorders makes a recorder for each source of events.
type Recorders interface {
	NewRecorder(*runtime.Scheme, corev1.EventSource) record.EventRecorderLogger
}

// PodDeletion is what only the API server knows of a pod's deletion.
type PodDeletion struct {
	Pod types.UID
	// User is system:apiserver for the control plane's own controllers. UserAgent is the client's own text.
	User, UserAgent string
	Eviction        bool
}

// Usage is the API server's knowledge of which resources are empty.
type Usage interface {
	// Unused is true only for a resource that holds no object. It turns false before the first is stored.
	Unused(schema.GroupResource) bool
	// OnFirstUse registers a function to call whenever Unused turns false for some resource.
	OnFirstUse(func())
}

// Recorder writes events under upstream's name for a component.
func (e Env) Recorder(component string) record.EventRecorder {
	return e.Events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: component})
}
