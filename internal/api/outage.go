package api

import (
	"context"
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// unlessCutOff turns clients away and ends their watches while a shared etcd does not answer,
// so that they move to another server and do not take an old cache for the truth.
func (s *Server) unlessCutOff(next http.Handler) http.Handler {
	if !s.store.Shared() {
		return next
	}
	refusal := apierrors.NewServiceUnavailable("this server cannot reach etcd, or etcd has no quorum; use another server, or see this one's log").Status()
	refusal.APIVersion, refusal.Kind = "v1", "Status"
	requests := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reachable := s.store.Reachable()
		if r.TLS == nil || r.URL.Path == "/livez/ping" { // the first is a client in this process
			next.ServeHTTP(w, r)
			return
		}
		if reachable.Err() != nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = json.NewEncoder(w).Encode(refusal) // only the client can fail it
			return
		}
		if info, err := requests.NewRequestInfo(r); err == nil && info.Verb == "watch" {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(reachable, cancel)()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}
