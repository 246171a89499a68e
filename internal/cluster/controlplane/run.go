package controlplane

import (
	"context"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/events"
)

// Run runs a control plane until ctx ends or one of its parts fails.
func Run(ctx context.Context, config Config) error {
	// The server stops last, so that no controller sees it go.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	started := context.AfterFunc(ctx, stopServing)
	routes := newRoutes(config)
	server, err := api.Start(serving, apiConfig(config, routes))
	started()
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(server.Running(), cancel)()
	err = runOn(ctx, server, routes, config)
	stopServing()
	return errors.Join(err, server.Wait())
}

func apiConfig(config Config, routes http.Handler) api.Config {
	result := api.Config{
		EtcdDir:    config.Dir.Etcd(),
		RunDir:     config.Dir.Run(),
		Secrets:    config.Secrets,
		Listeners:  config.Listeners,
		Address:    config.Cluster.InsideAPI(),
		Hosts:      []string{config.Cluster.API.Addr().String()},
		Services:   config.Cluster.Network.Services,
		TimeScale:  config.Cluster.TimeScale,
		Routes:     routes,
		Extensions: append(openShiftAPI(config), metricsAPI(config)),
	}
	if config.Site != nil {
		config.Site.configure(&result, config.Cluster)
	}
	return result
}

// runOn runs what needs the API.
func runOn(ctx context.Context, server *api.Server, routes *http.ServeMux, config Config) error {
	group, ctx := errgroup.WithContext(ctx)
	if site := config.Site; site != nil {
		site.installRoutes(routes, server.Client, config)
		group.Go(func() error { return site.Serving(ctx, server.Client) })
	}
	group.Go(func() error {
		if config.Site != nil && config.Site.Store.Shared() {
			return runElected(ctx, server, routes, config)
		}
		return runControllers(ctx, controller.Env{
			Client: server.Client, Config: server.Loopback, Informers: server.Informers,
			Usage: server.Usage(), Routes: routes, OnPodDeletion: server.OnPodDeletion,
		}, config, func() {})
	})
	return group.Wait()
}

// runControllers completes env, and calls built once the controllers have registered with it.
func runControllers(ctx context.Context, env controller.Env, config Config, built func()) error {
	recorders := events.NewWriter(ctx, env.Client.CoreV1())
	defer recorders.Shutdown()
	env.Events, env.TimeScale = recorders, config.Cluster.TimeScale
	var all []controller.Controller
	for _, list := range []func(controller.Env, Config) ([]controller.Controller, error){
		accessControllers, schedulingControllers, workloadsControllers, networkControllers, metricsControllers,
	} {
		controllers, err := list(env, config)
		if err != nil {
			return err
		}
		all = append(all, controllers...)
	}
	built()
	group, ctx := errgroup.WithContext(ctx)
	env.Informers.StartWithContext(ctx)
	for _, c := range all {
		group.Go(func() error { return c.Run(ctx) })
	}
	return group.Wait()
}
