package api

import (
	"context"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/controller"
)

// OnPodDeletion calls listener as controller.Env's field of that name describes.
func (s *Server) OnPodDeletion(listener func(controller.PodDeletion)) {
	s.deletions.mu.Lock()
	defer s.deletions.mu.Unlock()
	s.deletions.listeners = append(s.deletions.listeners, listener)
}

// deletions overhears the choice of a pod's grace period. That is the one step
// which deletion, eviction and the deletion of a collection share, and which has the request.
type deletions struct {
	rest.RESTDeleteStrategy
	graceful rest.RESTGracefulDeleteStrategy

	mu        sync.RWMutex
	listeners []func(controller.PodDeletion)
}

func (d *deletions) install(stores kind.Stores) {
	pods := stores[corev1.SchemeGroupVersion]["pods"].(*kind.Store)
	d.RESTDeleteStrategy, d.graceful = pods.DeleteStrategy, pods.DeleteStrategy.(rest.RESTGracefulDeleteStrategy)
	pods.DeleteStrategy = d
}

func (d *deletions) CheckGracefulDelete(ctx context.Context, obj runtime.Object, options *metav1.DeleteOptions) bool {
	who, known := request.UserFrom(ctx)
	if info, ok := request.RequestInfoFrom(ctx); ok && known && len(options.DryRun) == 0 {
		pod := obj.(*corev1.Pod)
		agent, _ := ctx.Value(userAgentKey{}).(string)
		d.mu.RLock()
		defer d.mu.RUnlock()
		for _, listener := range d.listeners {
			listener(controller.PodDeletion{Pod: pod.UID, User: who.GetName(), UserAgent: agent, Eviction: info.Subresource == "eviction"})
		}
	}
	return d.graceful.CheckGracefulDelete(ctx, obj, options)
}

type userAgentKey struct{}

func withUserAgent(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userAgentKey{}, r.UserAgent())))
	})
}
