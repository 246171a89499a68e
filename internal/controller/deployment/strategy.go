package deployment

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
)

// Fenceposts returns how far above and below spec.replicas a rollout may go.
func Fenceposts(d *appsv1.Deployment) (maxSurge, maxUnavailable int32) {
	limits := d.Spec.Strategy.RollingUpdate
	if d.Spec.Strategy.Type != appsv1.RollingUpdateDeploymentStrategyType || limits == nil {
		return 0, 0
	}
	maxSurge, maxUnavailable, err := deploymentutil.ResolveFenceposts(limits.MaxSurge, limits.MaxUnavailable, *d.Spec.Replicas)
	if err != nil {
		return 0, 0
	}
	return min(maxSurge, math.MaxInt32-*d.Spec.Replicas), min(maxUnavailable, *d.Spec.Replicas)
}

// A set's status lags behind a change of its size. These two take the cautious reading.
func occupied(set *appsv1.ReplicaSet) int32  { return max(size(set), set.Status.Replicas) }
func available(set *appsv1.ReplicaSet) int32 { return min(size(set), set.Status.AvailableReplicas) }

func (r *rollout) roll() Stage {
	if r.current == nil {
		r.createCurrent()
	}
	room := max(r.replicas+r.maxSurge-sum(r.old, occupied)-size(r.current), 0)
	if want := min(size(r.current)+room, r.replicas); want != size(r.current) {
		r.scale(r.current, want)
		return ScalingUpNew
	}
	if r.scaleDownOld() {
		return ScalingDownOld
	}
	if sum(r.old, occupied) > sum(r.old, size) {
		return AwaitingOldPods
	}
	return AwaitingAvailability
}

// scaleDownOld removes old pods that are not available, then as many others as availability allows.
func (r *rollout) scaleDownOld() bool {
	before := sum(r.old, size)
	minAvailable := r.replicas - r.maxUnavailable
	// Unavailable new pods count against the budget, so that a bad template stalls the rollout.
	budget := before + available(r.current) - minAvailable
	if budget <= 0 {
		return false
	}
	r.shrinkOld(budget, func(set *appsv1.ReplicaSet) int32 { return size(set) - available(set) })
	r.shrinkOld(sum(r.all(), available)-minAvailable, size)
	return sum(r.old, size) < before
}

func (r *rollout) shrinkOld(budget int32, spare func(*appsv1.ReplicaSet) int32) {
	for _, set := range r.old {
		if cut := min(budget, spare(set)); cut > 0 {
			r.scale(set, size(set)-cut)
			budget -= cut
		}
	}
}

func (r *rollout) recreate() Stage {
	if running := sum(r.old, size); running > 0 {
		r.shrinkOld(running, size)
		return ScalingDownOld
	}
	if slices.ContainsFunc(r.old, r.mayHavePods) {
		return AwaitingOldPods
	}
	if r.current == nil {
		r.createCurrent()
	}
	if size(r.current) != r.replicas {
		r.scale(r.current, r.replicas)
		return ScalingUpNew
	}
	return AwaitingAvailability
}

func (r *rollout) mayHavePods(set *appsv1.ReplicaSet) bool {
	return set.Status.Replicas > 0 || set.Status.ObservedGeneration < set.Generation ||
		slices.ContainsFunc(r.PodsOf(set), func(pod *corev1.Pod) bool { return !podstatus.Finished(pod) })
}

// scale sets a set's size, and notes the Deployment's size at the time for proportional scaling.
func (r *rollout) scale(set *appsv1.ReplicaSet, replicas int32) {
	set.Spec.Replicas = &replicas
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, deploymentutil.DesiredReplicasAnnotation, strconv.Itoa(int(r.replicas)))
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, deploymentutil.MaxReplicasAnnotation, strconv.Itoa(int(r.maxTotal())))
}

func (r *rollout) maxTotal() int32 {
	if r.replicas == 0 {
		return 0
	}
	return r.replicas + r.maxSurge
}

// resized reports whether spec.replicas has changed since an active set was last scaled.
func (r *rollout) resized() bool {
	return slices.ContainsFunc(active(r.all()), func(set *appsv1.ReplicaSet) bool {
		desired, noted := number(set, deploymentutil.DesiredReplicasAnnotation)
		return noted && desired != int64(r.replicas)
	})
}

// resize follows spec.replicas without advancing the rollout. It reports false if the strategy has no way to.
func (r *rollout) resize() bool {
	sets := active(r.all())
	switch {
	case len(r.all()) == 0:
	case len(sets) == 0:
		r.scale(r.all()[len(r.all())-1], r.replicas)
	case len(sets) == 1:
		r.scale(sets[0], r.replicas)
	case r.current != nil && size(r.current) == r.replicas && available(r.current) == r.replicas:
		r.scale(r.current, r.replicas)
		r.shrinkOld(sum(r.old, size), size)
	case r.Deployment.Spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType:
		r.resizeInProportion(sets)
	default:
		return false
	}
	return true
}

func (r *rollout) resizeInProportion(sets []*appsv1.ReplicaSet) {
	left := r.maxTotal() - sum(sets, size)
	growing := left > 0
	// The largest set comes first and takes what rounding leaves. Among equals, the newer grows and the older shrinks.
	slices.SortFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		if growing {
			return cmp.Or(cmp.Compare(size(b), size(a)), owned.OlderFirst(b, a))
		}
		return cmp.Or(cmp.Compare(size(b), size(a)), owned.OlderFirst(a, b))
	})
	for _, set := range sets {
		var share int32
		if left != 0 && growing {
			share = min(r.proportionalSize(set)-size(set), left)
		} else if left != 0 {
			share = max(r.proportionalSize(set)-size(set), left)
		}
		r.scale(set, size(set)+share)
		left -= share
	}
	r.scale(sets[0], max(size(sets[0])+left, 0))
}

func (r *rollout) proportionalSize(set *appsv1.ReplicaSet) int32 {
	before, _ := number(set, deploymentutil.MaxReplicasAnnotation)
	if before = cmp.Or(before, int64(r.Deployment.Status.Replicas)); before <= 0 {
		return size(set)
	}
	return int32(math.Round(float64(size(set)) * float64(r.maxTotal()) / float64(before)))
}

// Advance takes one step of a Deployment's strategy, for a kind that keeps its revisions in another way.
// It changes the sizes and annotations of the sets. old has the oldest first.
func Advance(d *appsv1.Deployment, current *appsv1.ReplicaSet, old []*appsv1.ReplicaSet, podsOf func(*appsv1.ReplicaSet) []*corev1.Pod) Stage {
	r := newRollout(State{Deployment: d, PodsOf: podsOf})
	r.current, r.old = current, old
	return r.advance()
}

func (r *rollout) advance() Stage {
	if r.Deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return r.recreate()
	}
	return r.roll()
}
