// Package deploymentconfig rolls out OpenShift's DeploymentConfigs over ReplicationControllers.
// It does the work of OpenShift's deployer pod itself.
package deploymentconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	osappsv1 "github.com/openshift/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/coracle/coracle/internal/dcrollout"
)

type replicationController = corev1.ReplicationController

// State is what a decision about one DeploymentConfig rests on. Its objects carry the API server's defaults.
type State struct {
	Config *osappsv1.DeploymentConfig
	// Rollouts are the ReplicationControllers that it controls.
	Rollouts []*replicationController
	// PodsOf returns a ReplicationController's pods. Only the Recreate strategy asks.
	PodsOf func(*replicationController) []*corev1.Pod
	Now    time.Time
}

// Plan is what to do about a DeploymentConfig.
type Plan struct {
	Create *replicationController
	Update []Change
	Prune  []*replicationController
	Status osappsv1.DeploymentConfigStatus
	// WakeAt is when the running rollout times out.
	WakeAt time.Time
}

// Change is a ReplicationController before and after.
type Change struct{ From, To *replicationController }

// planner changes copies of the ReplicationControllers, and Decide reports the difference.
type planner struct {
	State
	Plan
	// all is in order of version. latest is the one of status.latestVersion, and may be nil.
	all, old []*replicationController
	latest   *replicationController
}

// Decide starts a version when the template has changed, advances its rollout, and then keeps the last good one at full size.
func Decide(s State) (plan Plan, err error) {
	p := newPlanner(s)
	switch {
	case s.Config.DeletionTimestamp != nil:
	case p.triggered():
		// The generation is not yet observed, or `oc rollout status` would take the last rollout's success for this one's.
		p.Status.LatestVersion++
		p.Status.Details = &osappsv1.DeploymentDetails{Message: "config change", Causes: []osappsv1.DeploymentCause{{Type: osappsv1.DeploymentTriggerOnConfigChange}}}
		return p.Plan, nil
	case p.latest != nil && !dcrollout.Over(p.latest):
		p.advance()
	case p.latest == nil && p.Status.LatestVersion > 0 && !s.Config.Spec.Paused:
		err = p.begin()
	default:
		p.settle()
	}
	p.report()
	for _, was := range s.Rollouts {
		rc := p.all[slices.IndexFunc(p.all, func(rc *replicationController) bool { return rc.Name == was.Name })]
		if size(rc) != size(was) || !maps.Equal(rc.Annotations, was.Annotations) {
			p.Update = append(p.Update, Change{From: was, To: rc})
		}
	}
	// The latest goes first: its annotations say why the others change.
	slices.SortFunc(p.Update, func(a, b Change) int { return byVersion(b.To, a.To) })
	return p.Plan, err
}

func newPlanner(s State) *planner {
	p := &planner{State: s, Plan: Plan{Status: *s.Config.Status.DeepCopy()}}
	for _, original := range slices.SortedFunc(slices.Values(s.Rollouts), byVersion) {
		rc := *original
		rc.Annotations = map[string]string{}
		maps.Copy(rc.Annotations, original.Annotations)
		p.all = append(p.all, &rc)
		// A DeploymentConfig that was made again goes on from the versions that it adopts.
		p.Status.LatestVersion = max(p.Status.LatestVersion, dcrollout.Version(&rc))
	}
	for _, rc := range p.all {
		if rc.Name == dcrollout.Name(s.Config.Name, p.Status.LatestVersion) {
			p.latest = rc
		} else {
			p.old = append(p.old, rc)
		}
	}
	return p
}

func byVersion(a, b *replicationController) int {
	return cmp.Compare(dcrollout.Version(a), dcrollout.Version(b))
}

func size(rc *replicationController) int32 { return *rc.Spec.Replicas }

func (p *planner) triggered() bool {
	spec := &p.Config.Spec
	onChange := func(t osappsv1.DeploymentTriggerPolicy) bool {
		return t.Type == osappsv1.DeploymentTriggerOnConfigChange
	}
	if spec.Paused || !slices.ContainsFunc(spec.Triggers, onChange) {
		return false
	}
	if p.latest == nil {
		return p.Status.LatestVersion == 0
	}
	return Outdated(p.Config, p.latest)
}

// Outdated reports whether a DeploymentConfig's template has changed since a rollout began.
func Outdated(dc *osappsv1.DeploymentConfig, rc *replicationController) bool {
	was, err := dcrollout.Config(rc)
	return err != nil || !equality.Semantic.DeepEqual(was.Spec.Template, dc.Spec.Template)
}

// begin adds the latest version's ReplicationController, and ends any rollout that it overtakes.
func (p *planner) begin() (err error) {
	for _, rc := range p.old {
		if !dcrollout.Over(rc) {
			rc.Annotations[osappsv1.DeploymentCancelledAnnotation] = "true"
			fail(rc, "newer deployment was found running")
		}
	}
	config := *p.Config
	config.Status = p.Status
	p.Create, err = dcrollout.New(&config)
	p.latest = p.Create
	return err
}

// settle gives every replica to the last rollout that was complete, which also undoes one that failed.
func (p *planner) settle() {
	var serving *replicationController
	for _, rc := range p.all {
		rc.Spec.Replicas = new(int32(0))
		if dcrollout.Phase(rc) == osappsv1.DeploymentStatusComplete {
			serving = rc
		}
	}
	if serving != nil && !p.Config.Spec.Test {
		serving.Spec.Replicas = new(p.Config.Spec.Replicas)
	}
	if limit := p.Config.Spec.RevisionHistoryLimit; limit != nil && len(p.old) > int(*limit) {
		p.Prune = slices.DeleteFunc(slices.Clone(p.old[:len(p.old)-int(*limit)]), func(rc *replicationController) bool {
			return rc == serving || rc.Status.Replicas > 0 || rc.DeletionTimestamp != nil
		})
	}
}

func (p *planner) report() {
	status := &p.Status
	status.ObservedGeneration = p.Config.Generation
	status.Replicas, status.ReadyReplicas, status.AvailableReplicas, status.UpdatedReplicas = 0, 0, 0, 0
	var wanted int32
	for _, rc := range p.all {
		wanted += size(rc)
		status.Replicas += rc.Status.Replicas
		status.ReadyReplicas += rc.Status.ReadyReplicas
		status.AvailableReplicas += rc.Status.AvailableReplicas
	}
	status.UnavailableReplicas = max(wanted-status.AvailableReplicas, 0)
	if status.AvailableReplicas > 0 && status.AvailableReplicas >= p.Config.Spec.Replicas-p.maxUnavailable() {
		p.setCondition(osappsv1.DeploymentAvailable, corev1.ConditionTrue, "", "Deployment config has minimum availability.")
	} else {
		p.setCondition(osappsv1.DeploymentAvailable, corev1.ConditionFalse, "", "Deployment config does not have minimum availability.")
	}
	if p.latest != nil {
		status.UpdatedReplicas = p.latest.Status.Replicas
		p.reportProgress()
	}
}

func (p *planner) reportProgress() {
	progress := func(status corev1.ConditionStatus, reason osappsv1.DeploymentConditionReason, format string) {
		p.setCondition(osappsv1.DeploymentProgressing, status, string(reason), fmt.Sprintf(format, p.latest.Name))
	}
	switch phase := dcrollout.Phase(p.latest); {
	case p.Create != nil:
		progress(corev1.ConditionTrue, osappsv1.NewReplicationControllerCreatedReason, "created new replication controller %q")
	case phase == osappsv1.DeploymentStatusComplete:
		progress(corev1.ConditionTrue, osappsv1.NewReplicationControllerAvailableReason, "replication controller %q successfully rolled out")
	case phase != osappsv1.DeploymentStatusFailed:
		progress(corev1.ConditionTrue, osappsv1.ReplicationControllerUpdatedReason, "replication controller %q is progressing")
	case dcrollout.Cancelled(p.latest):
		progress(corev1.ConditionFalse, osappsv1.RolloutCancelledReason, "rollout of replication controller %q was cancelled")
	default:
		progress(corev1.ConditionFalse, osappsv1.ProgressDeadlineExceededReason, "replication controller %q has failed progressing")
	}
}

func (p *planner) setCondition(kind osappsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	i := slices.IndexFunc(p.Status.Conditions, func(c osappsv1.DeploymentCondition) bool { return c.Type == kind })
	if i < 0 {
		i, p.Status.Conditions = len(p.Status.Conditions), append(p.Status.Conditions, osappsv1.DeploymentCondition{Type: kind})
	}
	c := &p.Status.Conditions[i]
	if c.Status != status {
		c.LastTransitionTime.Time = p.Now
	}
	if c.Status != status || c.Reason != reason || c.Message != message {
		c.Status, c.Reason, c.Message, c.LastUpdateTime.Time = status, reason, message, p.Now
	}
}
