package controlplane

import (
	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/api/connect"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/autoscaler"
	"github.com/coracle/coracle/internal/metrics"
)

// metricsAPI serves metrics.k8s.io.
func metricsAPI(config Config) api.Extension {
	return api.Extension{AddToScheme: metrics.AddToScheme, Stores: func(backend api.Backend) (kind.Stores, error) {
		agents := metrics.Agents{Transport: backend.Agents, URL: connect.AgentURL}
		return metrics.Stores(backend.Informers, agents, config.Cluster.TimeScale), nil
	}}
}

// metricsControllers act on measurements.
func metricsControllers(env controller.Env, _ Config) ([]controller.Controller, error) {
	horizontal, err := autoscaler.New(env)
	if err != nil {
		return nil, err
	}
	return []controller.Controller{horizontal}, nil
}
