package controlplane

import (
	"github.com/coracle/coracle/internal/api"
	"github.com/coracle/coracle/internal/api/openshift"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/cronjob"
	"github.com/coracle/coracle/internal/controller/daemonset"
	"github.com/coracle/coracle/internal/controller/deployment"
	"github.com/coracle/coracle/internal/controller/deploymentconfig"
	"github.com/coracle/coracle/internal/controller/garbage"
	"github.com/coracle/coracle/internal/controller/inventory"
	"github.com/coracle/coracle/internal/controller/job"
	"github.com/coracle/coracle/internal/controller/namespace"
	"github.com/coracle/coracle/internal/controller/podgc"
	"github.com/coracle/coracle/internal/controller/replicaset"
	"github.com/coracle/coracle/internal/controller/resourcequota"
	"github.com/coracle/coracle/internal/controller/statefulset"
)

// workloadsControllers run workloads and clean up after them.
func workloadsControllers(env controller.Env, config Config) (_ []controller.Controller, err error) {
	if env.Journal, err = newJournal(env); err != nil {
		return nil, err
	}
	everything, err := inventory.New(env)
	if err != nil {
		return nil, err
	}
	releaser, err := job.NewReleaser(env)
	if err != nil {
		return nil, err
	}
	all := []controller.Controller{
		deployment.New(env),
		replicaset.New(env),
		replicaset.NewReplication(env),
		daemonset.New(env),
		statefulset.New(env),
		job.New(env),
		releaser,
		cronjob.New(env),
		podgc.New(env),
		everything,
		garbage.New(env, everything),
		namespace.New(env, everything),
		resourcequota.New(env, everything),
	}
	if !config.Cluster.OpenShift {
		return all, nil
	}
	deploymentConfigs, err := deploymentconfig.New(env)
	return append(all, deploymentConfigs), err
}

func openShiftAPI(config Config) []api.Extension {
	if !config.Cluster.OpenShift {
		return nil
	}
	return []api.Extension{openshift.Extension()}
}
