package compatibility

import (
	"slices"

	osappsv1 "github.com/openshift/api/apps/v1"
	projectv1 "github.com/openshift/api/project/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func openShift() area {
	const noDeployer = "there is no deployer pod"
	strategy := func(path, effect string, set func(osappsv1.DeploymentStrategy) bool) inert {
		return inertField("spec.strategy."+path, effect, func(dc *osappsv1.DeploymentConfig) bool { return set(dc.Spec.Strategy) })
	}
	rolling := func(path, effect string, set func(*osappsv1.RollingDeploymentStrategyParams) bool) inert {
		return strategy("rollingParams."+path, effect, func(s osappsv1.DeploymentStrategy) bool { return s.RollingParams != nil && set(s.RollingParams) })
	}
	hook := func(path string, of func(*osappsv1.RecreateDeploymentStrategyParams) *osappsv1.LifecycleHook) inert {
		return strategy("recreateParams."+path, noHooks, func(s osappsv1.DeploymentStrategy) bool {
			return s.RecreateParams != nil && of(s.RecreateParams) != nil
		})
	}
	return area{
		title: "OpenShift",
		inert: []inert{
			inertField("spec.triggers[].imageChangeParams", "there are no image streams, so the template's own image runs", func(dc *osappsv1.DeploymentConfig) bool {
				return slices.ContainsFunc(dc.Spec.Triggers, func(t osappsv1.DeploymentTriggerPolicy) bool { return t.ImageChangeParams != nil })
			}),
			strategy("customParams", noDeployer+", and the Custom strategy acts as Recreate", func(s osappsv1.DeploymentStrategy) bool {
				return s.CustomParams != nil || s.Type == osappsv1.DeploymentStrategyTypeCustom
			}),
			strategy("resources", noDeployer, func(s osappsv1.DeploymentStrategy) bool { return len(s.Resources.Limits)+len(s.Resources.Requests) > 0 }),
			strategy("labels", noDeployer, func(s osappsv1.DeploymentStrategy) bool { return len(s.Labels) > 0 }),
			strategy("annotations", noDeployer, func(s osappsv1.DeploymentStrategy) bool { return len(s.Annotations) > 0 }),
			rolling("updatePeriodSeconds", noPolling, func(p *osappsv1.RollingDeploymentStrategyParams) bool {
				return ptr.Deref(p.UpdatePeriodSeconds, 1) != 1
			}),
			rolling("intervalSeconds", noPolling, func(p *osappsv1.RollingDeploymentStrategyParams) bool { return ptr.Deref(p.IntervalSeconds, 1) != 1 }),
			rolling("pre", noHooks, func(p *osappsv1.RollingDeploymentStrategyParams) bool { return p.Pre != nil }),
			rolling("post", noHooks, func(p *osappsv1.RollingDeploymentStrategyParams) bool { return p.Post != nil }),
			hook("pre", func(p *osappsv1.RecreateDeploymentStrategyParams) *osappsv1.LifecycleHook { return p.Pre }),
			hook("mid", func(p *osappsv1.RecreateDeploymentStrategyParams) *osappsv1.LifecycleHook { return p.Mid }),
			hook("post", func(p *osappsv1.RecreateDeploymentStrategyParams) *osappsv1.LifecycleHook { return p.Post }),
			inertField("metadata.annotations["+projectv1.ProjectNodeSelector+"]", "give the pods a nodeSelector of their own",
				func(namespace *corev1.Namespace) bool {
					return namespace.Annotations[projectv1.ProjectNodeSelector] != ""
				}),
		},
		differences: []difference{
			{"A rollout has no `NAME-N-deploy` pod. `oc logs dc/NAME` shows what that pod would print, without timestamps.",
				"The controller rolls out by itself, which needs no image from a registry."},
			{"A rollout is complete when all its pods are available.", "OpenShift's rolling strategy may finish up to maxUnavailable pods sooner."},
			{"`oc auth can-i` says that anyone may get, edit or delete projects.", "Each request is then checked against the user's role in that project."},
			{"Projects and DeploymentConfigs are the only OpenShift kinds.", "Routes, builds, image streams, templates, users and security context constraints are outside Coracle's scope."},
		},
	}
}

const (
	noHooks   = "lifecycle hooks are not run"
	noPolling = "each step follows as soon as its pods are available"
)
