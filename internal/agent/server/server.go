// Package server is a node's HTTPS API, under the kubelet's paths. The API
// server calls it for logs and streams, and Prometheus for metrics.
package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/agent/stats"
	"github.com/coracle/coracle/internal/limit"
	"github.com/coracle/coracle/internal/limit/httplimit"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/runtime"
)

// Port is where every node serves.
const Port = 10250

// maxOpen bounds the connections, and the requests on them: eight streams for each pod of a full node.
const maxOpen = 2000

// Pods is what the agent knows, which can be ahead of the API server.
type Pods interface {
	stats.Pods
	Pod(namespace, name string) (*v1.Pod, bool)
}

// Config is what a Server serves, and to whom.
type Config struct {
	Node    string
	Pods    Pods
	Runtime runtime.Runtime
	Disk    stats.Disk
	// Configz returns the settings in force, as /configz shows them.
	Configz func() any
	// PodRange is where a caller may open a tunnel to.
	PodRange netip.Prefix
	// Volumes is the directory of the local-path volumes. It is unset where the control plane removes them itself.
	Volumes string

	// Client reviews callers' tokens and rights.
	Client      kubernetes.Interface
	ClientCAs   *x509.CertPool
	Certificate *pki.Renewing
}

// Server is one node's HTTPS API.
type Server struct {
	config  Config
	handler http.Handler
}

// New builds a server. It does no I/O.
func New(config Config) (*Server, error) {
	guard, err := newGuard(config.Node, config.Client, config.ClientCAs)
	if err != nil {
		return nil, fmt.Errorf("set up authentication for node %s: %w", config.Node, err)
	}
	s := &Server{config: config}
	s.handler = httplimit.Requests(guard.protect(s.routes()), maxOpen)
	return s, nil
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", s.containerLogs)
	for _, pod := range []string{"/{namespace}/{pod}", "/{namespace}/{pod}/{uid}"} {
		for _, method := range []string{"GET ", "POST "} {
			mux.HandleFunc(method+"/exec"+pod+"/{container}", upgraded(s.exec))
			mux.HandleFunc(method+"/attach"+pod+"/{container}", upgraded(s.attach))
			mux.HandleFunc(method+"/portForward"+pod, upgraded(s.portForward))
		}
	}
	mux.HandleFunc("GET /pods", s.pods)
	mux.HandleFunc("GET /pods/{$}", s.pods)
	mux.HandleFunc("GET /probes/{namespace}/{pod}", s.probes)
	mux.HandleFunc("GET /configz", func(w http.ResponseWriter, r *http.Request) {
		sendJSON(w, r, s.config.Configz())
	})
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("POST /tunnel/{address}", upgraded(s.tunnel))
	if s.config.Volumes != "" {
		mux.HandleFunc("DELETE /volumes/{name}", s.removeVolume)
	}

	collector := stats.NewCollector(s.config.Node, s.config.Pods, s.config.Runtime, s.config.Disk)
	mux.HandleFunc("GET /stats/summary", func(w http.ResponseWriter, r *http.Request) {
		if summary, err := collector.Summary(r.Context(), isSet(r.URL.Query(), "only_cpu_and_memory")); err != nil {
			fail(w, http.StatusInternalServerError, err)
		} else {
			sendJSON(w, r, summary)
		}
	})
	for path, handler := range collector.Endpoints() {
		mux.Handle("GET "+path, handler)
	}
	return mux
}

// Serve answers on listener until ctx ends, and returns once every request has.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var requests sync.RWMutex // each request holds it for reading
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.TryRLock() {
				defer requests.RUnlock()
				s.handler.ServeHTTP(w, r)
			} else {
				fail(w, http.StatusServiceUnavailable, errors.New("the node's agent is stopping"))
			}
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          klog.NewStandardLogger("INFO"),
		TLSConfig: &tls.Config{
			GetCertificate: s.config.Certificate.GetCertificate,
			ClientAuth:     tls.RequestClientCert, // the guard verifies it
			ClientCAs:      s.config.ClientCAs,
		},
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(limit.Connections(listener, maxOpen), "", ""); ctx.Err() == nil {
		return fmt.Errorf("serve node %s: %w", s.config.Node, err)
	}
	requests.Lock()
	return nil
}

func (s *Server) pods(w http.ResponseWriter, r *http.Request) {
	list := v1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, Items: []v1.Pod{}}
	for _, pod := range s.config.Pods.Pods() {
		list.Items = append(list.Items, *pod)
	}
	sendJSON(w, r, list)
}

// probes is Coracle's own: each probe's recent attempts, for `coracle why`.
func (s *Server) probes(w http.ResponseWriter, r *http.Request) {
	if pod, ok := s.pod(r); ok {
		sendJSON(w, r, append([]probe.Record{}, s.config.Pods.Probes(pod.Namespace, pod.Name)...))
	} else {
		fail(w, http.StatusNotFound, errNoPod)
	}
}

func (s *Server) healthz(w http.ResponseWriter, r *http.Request) {
	if _, err := s.config.Runtime.Version(r.Context(), ""); err != nil {
		fail(w, http.StatusInternalServerError, err)
		return
	}
	_, _ = fmt.Fprint(w, "ok") // fails only if the caller has gone
}

func sendJSON(w http.ResponseWriter, r *http.Request, value any) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(value); err != nil && r.Context().Err() == nil {
		klog.FromContext(r.Context()).Error(err, "Could not send an answer", "path", r.URL.Path)
	}
}

// fail answers in plain text with no final newline, because kubectl shows the text inside its own.
func fail(w http.ResponseWriter, code int, err error) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = fmt.Fprint(w, err) // fails only if the caller has gone
}
