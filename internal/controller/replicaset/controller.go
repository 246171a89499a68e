package replicaset

import (
	"context"
	"errors"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/journal"
)

// While many pods are starting, one sync and one status write serve several of their changes.
const (
	manyPods                = 20
	restPerPod, longestRest = 2 * time.Millisecond, 250 * time.Millisecond
)

// replicator is the shell around Decide for either kind.
type replicator[T owned.Object] struct {
	*owned.Controller[T]
	pods       owned.Pods[T]
	informer   cache.SharedIndexInformer
	view       func(T) *appsv1.ReplicaSet
	withStatus func(T, appsv1.ReplicaSetStatus) T
}

// New makes the ReplicaSet controller.
func New(env controller.Env) controller.Controller {
	r := &replicator[*appsv1.ReplicaSet]{
		view: func(set *appsv1.ReplicaSet) *appsv1.ReplicaSet { return set },
		withStatus: func(set *appsv1.ReplicaSet, status appsv1.ReplicaSetStatus) *appsv1.ReplicaSet {
			updated := *set
			updated.Status = status
			return &updated
		},
	}
	return r.wire(env, owned.Config[*appsv1.ReplicaSet]{
		Component: "replicaset-controller",
		Kind:      appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
		Informer:  env.Informers.Apps().V1().ReplicaSets().Informer(),
		Client:    func(ns string) owned.StatusClient[*appsv1.ReplicaSet] { return env.Client.AppsV1().ReplicaSets(ns) },
	})
}

func (r *replicator[T]) wire(env controller.Env, config owned.Config[T]) controller.Controller {
	config.Sync = r.sync
	config.Selector = func(owner T) labels.Selector { return owned.Selector(r.view(owner).Spec.Selector) }
	r.informer = config.Informer
	r.Controller = owned.NewController(env, config)
	r.pods = owned.OwnPods(env, r.Controller)
	return r
}

func (r *replicator[T]) sync(ctx context.Context, owner T) (time.Time, error) {
	pods, err := r.pods.Claim(ctx, owner)
	if err != nil {
		return time.Time{}, err
	}
	set, now := r.view(owner), time.Now()
	plan := Decide(State{Set: set, Pods: pods, Related: func() []*corev1.Pod { return r.related(owner) }, Now: now})
	err = r.apply(ctx, owner, plan)
	if len(pods) >= manyPods && set.Status.ReadyReplicas < int32(len(pods)) {
		r.Rest(owner, min(time.Duration(len(pods))*restPerPod, longestRest))
	}
	return plan.WakeAt, errors.Join(err, r.Report(ctx, owner, r.withStatus(owner, plan.StatusAfter(err, now))))
}

func (r *replicator[T]) apply(ctx context.Context, owner T, plan Plan) error {
	var pods []*corev1.Pod
	if plan.Create > 0 {
		template := &r.view(owner).Spec.Template
		for range plan.Create {
			pods = append(pods, owned.NewPod(owner, template))
		}
		return r.pods.CreateAll(ctx, owner, pods)
	}
	for _, surplus := range plan.Delete {
		pods = append(pods, surplus.Pod)
		r.Journal.Decided(surplus.Pod, shrinkage(r.view(owner)), surplus.Why.Sentence())
	}
	return r.pods.DeleteAll(ctx, owner, pods)
}

// shrinkage tells a rollout from a scale-down: in the first, the set's Deployment wants more pods than it leaves this set.
func shrinkage(set *appsv1.ReplicaSet) journal.Reason {
	if desired, err := strconv.Atoi(set.Annotations[deploymentutil.DesiredReplicasAnnotation]); err == nil && desired > int(*set.Spec.Replicas) {
		return journal.RolledOver
	}
	return journal.ScaledDown
}

func (r *replicator[T]) related(owner T) []*corev1.Pod {
	ref := metav1.GetControllerOfNoCopy(owner)
	if ref == nil {
		return nil
	}
	var pods []*corev1.Pod
	for _, sibling := range owned.Dependents[T](r.informer, ref.UID) {
		pods = append(pods, r.pods.Of(sibling)...)
	}
	return pods
}
