// Package api is Coracle's API server: Kubernetes' generic server, with its
// servers for custom resources and aggregation, around Coracle's own kinds,
// authentication, authorization and admission. docs/api.md describes it.
package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/api/bootstrap"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/limit"
	"github.com/coracle/coracle/internal/limit/httplimit"
)

// Limits on the clients outside this process, administrators too. Requests include watches and streams.
const (
	maxConnections = 10_000
	maxRequests    = 50_000
)

// Server is a running API server.
type Server struct {
	// Loopback and Client reach it from this process, with every right and no rate limit.
	Loopback *rest.Config
	Client   kubernetes.Interface
	// Informers are those that admission uses. Others may ask for more, and
	// call Start again. Their objects carry no managedFields.
	Informers informers.SharedInformerFactory

	config    Config
	store     *store.Store
	stores    kind.Stores
	pipe      *pipeListener
	tasks     *errgroup.Group
	running   context.Context
	deletions deletions
	// cleanups run in reverse once every task has ended.
	cleanups []func()
}

// Start returns once the server answers on its listeners, and holds the system
// objects. It runs until ctx ends; then call Wait.
func Start(ctx context.Context, config Config) (*Server, error) {
	ctx, cancel := context.WithCancel(ctx)
	s := &Server{config: config, pipe: newPipeListener(), cleanups: []func(){cancel}}
	s.tasks, s.running = errgroup.WithContext(ctx)
	if err := s.start(s.running); err != nil {
		cancel()
		return nil, errors.Join(fmt.Errorf("start the API server: %w", err), s.Wait())
	}
	return s, nil
}

// Running ends when the server begins to stop, on request or on failure.
func (s *Server) Running() context.Context { return s.running }

// Usage says which built-in resources are still empty.
func (s *Server) Usage() *store.Usage { return &s.store.Usage }

// Wait returns once the server has ended, and its objects are closed on disk.
func (s *Server) Wait() error {
	err := s.tasks.Wait()
	for _, listener := range append(s.config.Listeners, s.pipe) {
		_ = listener.Close() // those that were served are closed already
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return err
}

func (s *Server) start(ctx context.Context) (err error) {
	s.Loopback = s.pipe.clientConfig()
	if s.Client, err = kubernetes.NewForConfig(s.Loopback); err != nil {
		return err
	}
	secure, err := servingTLS(s.config)
	if err != nil {
		return err
	}
	if err := s.openStore(ctx); err != nil {
		return err
	}
	if s.Informers, err = s.newInformers(); err != nil {
		return err
	}
	chain, err := s.assemble(ctx)
	if err != nil {
		return err
	}
	objects := bootstrap.Config{
		Address: s.config.Address, Endpoints: s.config.Endpoints, Services: s.config.Services, Secrets: s.config.Secrets,
		Roles: slices.Clone(s.config.Roles), Bindings: slices.Clone(s.config.Bindings),
	}
	for _, extension := range s.config.Extensions {
		objects.Roles, objects.Bindings = append(objects.Roles, extension.Roles...), append(objects.Bindings, extension.Bindings...)
	}
	system := bootstrap.New(s.Client, s.Informers, objects)
	if err := s.store.WaitForCaches(ctx); err != nil {
		return err
	}
	if err := s.store.Level(ctx); err != nil {
		return err
	}

	server := newHTTPServer(ctx, s.unlessCutOff(withUserAgent(chain.handler())))
	s.tasks.Go(func() error { <-ctx.Done(); return server.Close() })
	s.pipe.shortcut.Store(new(chain.lane.Shortcut(ctx)))
	s.serve(server, s.pipe)
	s.cleanups = append(s.cleanups, s.Informers.Shutdown)
	s.Informers.Start(ctx.Done())
	if err := s.Informers.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return err
	}
	if err := chain.start(ctx); err != nil {
		return err
	}
	if err := system.Ensure(ctx); err != nil {
		return err
	}
	outer := newHTTPServer(ctx, httplimit.Requests(server.Handler, maxRequests))
	s.tasks.Go(func() error { <-ctx.Done(); return outer.Close() })
	for _, listener := range s.config.Listeners {
		s.serve(outer, tls.NewListener(limit.Connections(listener, maxConnections), secure))
	}
	for _, c := range []controller.Controller{system, chain.registrar} {
		s.tasks.Go(func() error { return c.Run(ctx) })
	}
	return nil
}

func (s *Server) openStore(ctx context.Context) (err error) {
	if s.store = s.config.Store; s.store == nil {
		if s.store, err = store.OpenEmbedded(ctx, s.config.EtcdDir); err != nil {
			return err
		}
		s.cleanups = append(s.cleanups, s.store.Close)
	}
	s.store.ScaleHistory(s.config.TimeScale)
	s.tasks.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-s.store.Stopped():
			return errors.New("the object store stopped")
		}
	})
	return nil
}

func (s *Server) serve(server *http.Server, listener net.Listener) {
	s.tasks.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve the API on %s: %w", listener.Addr(), err)
		}
		return nil
	})
}
