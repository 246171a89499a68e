package controlplane

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/cluster/election"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/enrol"
)

const (
	// deletionsPath is where a follower tells the leader who deletes a pod.
	deletionsPath = "/coracle/deletions"
	// forwardedHeader keeps two servers that each take the other for the leader from passing a request back and forth.
	forwardedHeader = "X-Coracle-Forwarded"
)

// peer is one of several servers. What the controllers remember is in the
// leader's memory, so the others pass on what concerns it.
type peer struct {
	election *election.Election
	others   http.RoundTripper
	// term is nil on a follower.
	term atomic.Pointer[term]
	// silentUntil spares requests the wait for a leader that has just failed to answer.
	silentUntil atomic.Pointer[time.Time]
}

// term is what the controllers register while this server leads.
type term struct {
	routes    *http.ServeMux
	listeners []func(controller.PodDeletion)
}

// runElected runs the controllers whenever this server holds the Lease.
func runElected(ctx context.Context, server *api.Server, routes *http.ServeMux, config Config) error {
	others, err := asAdministrator(config.Secrets.Cluster, enrol.ServerName)
	if err != nil {
		return err
	}
	defer others.CloseIdleConnections()
	p := &peer{election: election.New(server.Client.CoordinationV1(), config.Cluster.InsideAPI()), others: others}
	p.silentUntil.Store(&time.Time{})
	routes.Handle("/coracle/", p)
	routes.HandleFunc("POST "+deletionsPath, p.receiveDeletion)
	server.OnPodDeletion(func(d controller.PodDeletion) { p.passOn(ctx, d) })
	return p.election.Run(ctx, func(ctx context.Context) error { return p.lead(ctx, server, config) })
}

// lead gives each term informers of its own, since handlers and indexes cannot be taken off the API server's again.
func (p *peer) lead(ctx context.Context, server *api.Server, config Config) (err error) {
	t := &term{routes: http.NewServeMux()}
	// There is no Usage, which knows only of this server's writes.
	env := controller.Env{
		Config: rest.CopyConfig(server.Loopback), Routes: t.routes,
		OnPodDeletion: func(listener func(controller.PodDeletion)) { t.listeners = append(t.listeners, listener) },
	}
	env.Config.Wrap(p.election.Fence)
	if env.Client, err = kubernetes.NewForConfig(env.Config); err != nil {
		return err
	}
	env.Informers = informers.NewSharedInformerFactoryWithOptions(env.Client, 0, informers.WithTransform(controller.DropManagedFields))
	defer env.Informers.Shutdown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer p.term.Store(nil)
	return runControllers(ctx, env, config, func() { p.term.Store(t) })
}

// leader is another server's URL.
func (p *peer) leader() (*url.URL, bool) {
	address, known := p.election.Other()
	return &url.URL{Scheme: "https", Host: address.String()}, known
}

// ServeHTTP answers the controllers' routes. The request has been authorized here, so the leader is asked as an administrator.
func (p *peer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if t := p.term.Load(); t != nil {
		t.routes.ServeHTTP(w, r)
		return
	}
	leader, known := p.leader()
	if !known || r.Header.Get(forwardedHeader) != "" {
		http.Error(w, "no server leads at the moment; try again shortly", http.StatusServiceUnavailable)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: p.others,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(leader)
			r.Out.Header = http.Header{forwardedHeader: {"true"}}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "the leading server does not answer: "+err.Error(), http.StatusServiceUnavailable)
		},
	}
	proxy.ServeHTTP(w, r)
}

// hear says whether this server leads.
func (p *peer) hear(d controller.PodDeletion) bool {
	t := p.term.Load()
	if t != nil {
		for _, listener := range t.listeners {
			listener(d)
		}
	}
	return t != nil
}

// passOn holds a deletion back for a moment, so that the leader knows who asked by the time that it sees the pod go.
func (p *peer) passOn(ctx context.Context, d controller.PodDeletion) {
	leader, known := p.leader()
	if p.hear(d) || !known || time.Now().Before(*p.silentUntil.Load()) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	body, _ := json.Marshal(d) // it holds only text
	if exchange(ctx, p.others, http.MethodPost, leader.String()+deletionsPath, bytes.NewReader(body)) != nil {
		p.silentUntil.Store(new(time.Now().Add(10 * time.Second)))
	}
}

func (p *peer) receiveDeletion(w http.ResponseWriter, r *http.Request) {
	var d controller.PodDeletion
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10)).Decode(&d); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.hear(d)
}
