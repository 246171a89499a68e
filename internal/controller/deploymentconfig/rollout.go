package deploymentconfig

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	osappsv1 "github.com/openshift/api/apps/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/deployment"
	"github.com/coracle/coracle/internal/controller/replicaset"
	"github.com/coracle/coracle/internal/dcrollout"
	"github.com/coracle/coracle/internal/timing"
)

const (
	startedAnnotation    = "coracle.dev/rollout-started"
	progressedAnnotation = "coracle.dev/rollout-progressed"
	// maxLog is the length past which a rollout's single steps are no longer logged.
	maxLog         = 16 << 10
	defaultTimeout = 600
)

// advance takes the latest rollout, which is not over, one step on.
func (p *planner) advance() {
	rc := p.latest
	if dcrollout.Cancelled(rc) {
		fail(rc, rc.Annotations[osappsv1.DeploymentStatusReasonAnnotation])
		return
	}
	if dcrollout.Phase(rc) != osappsv1.DeploymentStatusRunning {
		p.start()
	}
	if p.step() {
		p.stamp(progressedAnnotation)
	}
	if p.complete() {
		rc.Annotations[osappsv1.DeploymentStatusAnnotation] = string(osappsv1.DeploymentStatusComplete)
		log(rc, "--> Success")
		return
	}
	timeout := p.timeout()
	p.WakeAt = timing.After(p.stamped(progressedAnnotation), timeout)
	cause := fmt.Sprintf("update acceptor rejected %s: pods for rc '%s/%s' took longer than %d seconds to become available", rc.Name, rc.Namespace, rc.Name, timeout)
	if limit := p.Config.Spec.Strategy.ActiveDeadlineSeconds; limit != nil {
		if deadline := timing.After(p.stamped(startedAnnotation), *limit); deadline.Before(p.WakeAt) {
			p.WakeAt, cause = deadline, fmt.Sprintf("the rollout was active longer than %d seconds", *limit)
		}
	}
	if !p.Now.Before(p.WakeAt) {
		p.WakeAt = time.Time{}
		fail(rc, cause)
	}
}

// start also serves `oc rollout retry`, which sets a failed rollout back to New.
func (p *planner) start() {
	rc, replicas := p.latest, p.replicas()
	rc.Annotations[osappsv1.DeploymentStatusAnnotation] = string(osappsv1.DeploymentStatusRunning)
	rc.Annotations[osappsv1.DesiredReplicasAnnotation] = strconv.Itoa(int(replicas))
	delete(rc.Annotations, dcrollout.LogAnnotation)
	p.stamp(startedAnnotation)
	p.stamp(progressedAnnotation)
	for _, old := range slices.Backward(p.old) {
		if size(old) > 0 && !p.recreates() {
			log(rc, "--> Scaling up %s from %d to %d, scaling down %s from %d to 0", rc.Name, size(rc), replicas, old.Name, size(old))
			return
		}
	}
}

// step applies a Deployment's arithmetic to the ReplicationControllers, and reports whether any changed size.
func (p *planner) step() (scaled bool) {
	sets, byName := map[string]*appsv1.ReplicaSet{}, map[string]*replicationController{}
	var old []*appsv1.ReplicaSet
	for _, rc := range p.all {
		set := replicaset.AsReplicaSet(rc)
		set.Annotations = nil
		if sets[rc.Name], byName[rc.Name] = set, rc; rc != p.latest {
			old = append(old, set)
		}
	}
	d := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(p.replicas()), Strategy: p.strategy()}}
	deployment.Advance(d, sets[p.latest.Name], old, func(set *appsv1.ReplicaSet) []*corev1.Pod { return p.PodsOf(byName[set.Name]) })
	for _, rc := range p.all {
		if to := sets[rc.Name].Spec.Replicas; *to != size(rc) {
			p.logScaling(rc, *to)
			rc.Spec.Replicas, scaled = to, true
		}
	}
	return scaled
}

func (p *planner) logScaling(rc *replicationController, to int32) {
	switch soFar := p.latest.Annotations[dcrollout.LogAnnotation]; {
	case len(soFar) > maxLog:
	case p.recreates() && rc != p.latest:
		log(p.latest, "--> Scaling %s down to zero", rc.Name)
	case p.recreates() || soFar == "":
		log(p.latest, "--> Scaling %s to %d", rc.Name, to)
	case to > size(rc):
		log(p.latest, "    Scaling %s up to %d", rc.Name, to)
	default:
		log(p.latest, "    Scaling %s down to %d", rc.Name, to)
	}
}

func (p *planner) complete() bool {
	remains := func(rc *replicationController) bool { return size(rc) > 0 || rc.Status.Replicas > 0 }
	return size(p.latest) == p.replicas() && p.latest.Status.AvailableReplicas == p.replicas() && !slices.ContainsFunc(p.old, remains)
}

// replicas is the size to roll out to. A test needs a pod to try.
func (p *planner) replicas() int32 {
	if p.Config.Spec.Test {
		return max(p.Config.Spec.Replicas, 1)
	}
	return p.Config.Spec.Replicas
}

func (p *planner) recreates() bool {
	return p.Config.Spec.Strategy.Type != osappsv1.DeploymentStrategyTypeRolling
}

func (p *planner) strategy() appsv1.DeploymentStrategy {
	if p.recreates() {
		return appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	params := p.Config.Spec.Strategy.RollingParams
	return appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: params.MaxSurge, MaxUnavailable: params.MaxUnavailable},
	}
}

func (p *planner) maxUnavailable() int32 {
	if p.recreates() {
		return 0
	}
	// A limit that is absent counts as zero.
	limit, _ := intstr.GetScaledValueFromIntOrPercent(p.Config.Spec.Strategy.RollingParams.MaxUnavailable, int(p.Config.Spec.Replicas), false)
	return int32(limit)
}

func (p *planner) timeout() int64 {
	switch strategy := p.Config.Spec.Strategy; {
	case !p.recreates():
		return ptr.Deref(strategy.RollingParams.TimeoutSeconds, defaultTimeout)
	case strategy.RecreateParams != nil:
		return ptr.Deref(strategy.RecreateParams.TimeoutSeconds, defaultTimeout)
	}
	return defaultTimeout
}

func (p *planner) stamp(annotation string) {
	p.latest.Annotations[annotation] = p.Now.UTC().Format(time.RFC3339Nano)
}

// stamped starts the clock again if someone has spoilt the annotation.
func (p *planner) stamped(annotation string) time.Time {
	at, err := time.Parse(time.RFC3339Nano, p.latest.Annotations[annotation])
	if err != nil {
		p.stamp(annotation)
		return p.Now
	}
	return at
}

func fail(rc *replicationController, cause string) {
	rc.Annotations[osappsv1.DeploymentStatusAnnotation] = string(osappsv1.DeploymentStatusFailed)
	if dcrollout.Cancelled(rc) {
		rc.Annotations[osappsv1.DeploymentStatusReasonAnnotation] = cause
		cause = "the rollout was cancelled"
	}
	log(rc, "error: %s", cause)
}

func log(rc *replicationController, format string, args ...any) {
	rc.Annotations[dcrollout.LogAnnotation] += fmt.Sprintf(format, args...) + "\n"
}
