package explain

import (
	"fmt"
	"slices"
	"strings"

	osappsv1 "github.com/openshift/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/internal/controller/deploymentconfig"
	"github.com/coracle/coracle/internal/dcrollout"
	"github.com/coracle/coracle/internal/view"
)

// deploymentConfigs is a subject of its own making, because client-go does not know the kind.
func deploymentConfigs() subject {
	return subject{names: []string{"deploymentconfig", "deploymentconfigs", "dc"}, explain: func(v *view.View, namespace, name string) (*Explanation, error) {
		var dc osappsv1.DeploymentConfig
		err := v.Ask(v.Context, fmt.Sprintf("/apis/%s/namespaces/%s/deploymentconfigs/%s", osappsv1.GroupVersion, namespace, name), &dc)
		if apierrors.IsNotFound(err) || (err == nil && dc.Name != name) {
			return explainOther(v, "deploymentconfig", namespace, name) // for its account of what is missing
		} else if err != nil {
			return nil, err
		}
		e := &Explanation{Kind: dcrollout.Kind.Kind, Namespace: namespace, Name: name}
		if !e.heldByFinalizers(v, &dc) {
			explainDeploymentConfig(v, &dc, e)
		}
		return e, nil
	}}
}

func explainDeploymentConfig(v *view.View, dc *osappsv1.DeploymentConfig, e *Explanation) {
	rollouts, ok := childrenOf[*corev1.ReplicationController](v, dc)
	i := slices.IndexFunc(rollouts, func(rc *corev1.ReplicationController) bool { return dcrollout.Version(rc) == dc.Status.LatestVersion })
	switch {
	case !ok:
		e.is(Unknown, "cannot be explained without its ReplicationControllers")
	case dc.Spec.Paused && (i < 0 || deploymentconfig.Outdated(dc, rollouts[i])):
		e.is(RolloutHeld, "is paused, so its present template is not rolled out")
		e.then("To let it roll out: oc -n %s rollout resume dc/%s", dc.Namespace, dc.Name)
	case dc.Status.LatestVersion > 0 && i < 0:
		e.is(Reconciling, "has no ReplicationController for version %d yet", dc.Status.LatestVersion)
		e.recall(v, eventsOf(v, dc))
	case i < 0 || deploymentconfig.Outdated(dc, rollouts[i]):
		e.is(RolloutHeld, "has a template that no trigger has rolled out")
		e.then("To roll it out: oc -n %s rollout latest dc/%s", dc.Namespace, dc.Name)
	default:
		e.latestRollout(v, dc, rollouts[i], rollouts)
	}
}

func (e *Explanation) latestRollout(v *view.View, dc *osappsv1.DeploymentConfig, rc *corev1.ReplicationController, rollouts []*corev1.ReplicationController) {
	version := dc.Status.LatestVersion
	for line := range strings.Lines(rc.Annotations[dcrollout.LogAnnotation]) {
		e.show("Rollout", "%s", strings.TrimSpace(line))
	}
	switch replicas := about(v, rc, explainReplicationController); {
	case dcrollout.Phase(rc) == osappsv1.DeploymentStatusFailed:
		e.is(RolloutFailed, "has given up on version %d, and runs the last complete one if there is any", version)
		e.then("To try again: oc -n %s rollout retry dc/%s", dc.Namespace, dc.Name)
	case !dcrollout.Over(rc):
		e.is(RolloutWaiting, "is rolling out version %d, with %d of %s available", version, rc.Status.AvailableReplicas, count(dc.Spec.Replicas, "new pod"))
		e.Because = replicas
		plan, err := deploymentconfig.Decide(deploymentconfig.State{Config: dc, Rollouts: rollouts, PodsOf: podsReader[*corev1.ReplicationController](v), Now: v.Now})
		if v.Coracle && err == nil && !plan.WakeAt.IsZero() {
			e.then("Without progress, it is given up at %s.", when(plan.WakeAt, v.Now))
		}
	case replicas.Cause != Healthy:
		e.is(PodsUnavailable, "has %d of its %s available", rc.Status.AvailableReplicas, count(dc.Spec.Replicas, "pod"))
		e.Because = replicas
	default:
		e.is(Healthy, "has rolled out version %d, with %s available", version, count(rc.Status.AvailableReplicas, "pod"))
	}
}
