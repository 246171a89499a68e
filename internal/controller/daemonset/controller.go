package daemonset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/history"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/journal"
	"github.com/coracle/coracle/internal/timescale"
	"github.com/coracle/coracle/internal/timing"
)

// A failed pod is replaced after a delay that doubles between these bounds.
const (
	firstRetry = time.Second
	lastRetry  = 15 * time.Minute
)

type daemons struct {
	*owned.Controller[*appsv1.DaemonSet]
	pods    owned.Pods[*appsv1.DaemonSet]
	history *history.Keeper[*appsv1.DaemonSet]
	nodes   corelisters.NodeLister
	scale   timescale.Scale
	// failures maps a set's key to its *failures.
	failures sync.Map
}

// failures is the back-off on each node for one generation of a set.
type failures struct {
	generation int64
	count      map[string]int
	retryAt    map[string]time.Time
}

// New makes the DaemonSet controller.
func New(env controller.Env) controller.Controller {
	sets, nodes := env.Informers.Apps().V1().DaemonSets().Informer(), env.Informers.Core().V1().Nodes()
	c := &daemons{nodes: nodes.Lister(), scale: env.TimeScale}
	c.Controller = owned.NewController(env, owned.Config[*appsv1.DaemonSet]{
		Component: "daemonset-controller",
		Kind:      appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
		Informer:  sets,
		Client:    func(ns string) owned.StatusClient[*appsv1.DaemonSet] { return env.Client.AppsV1().DaemonSets(ns) },
		Selector:  func(set *appsv1.DaemonSet) labels.Selector { return owned.Selector(set.Spec.Selector) },
		Sync:      c.sync,
		Forget:    func(key controller.Key) { c.failures.Delete(key) },
	})
	c.pods = owned.OwnPods(env, c.Controller)
	c.history = history.NewKeeper(env, c.Controller, appsv1.DefaultDaemonSetUniqueLabelKey)
	controller.Watch(c.Loop, nodes.Informer(), func(old, cur *corev1.Node) {
		if old != nil && cur != nil && maps.Equal(old.Labels, cur.Labels) && equality.Semantic.DeepEqual(old.Spec.Taints, cur.Spec.Taints) {
			return
		}
		for _, set := range sets.GetStore().List() {
			c.Add(controller.KeyOf(set.(*appsv1.DaemonSet)))
		}
	})
	return c
}

func (c *daemons) sync(ctx context.Context, set *appsv1.DaemonSet) (time.Time, error) {
	if set.DeletionTimestamp != nil {
		return time.Time{}, nil
	}
	revisions, err := c.history.Record(ctx, set, &set.Spec.Template, set.Status.CollisionCount)
	if err != nil {
		return time.Time{}, owned.UnlessNamespaceTerminating(err)
	}
	state := State{Set: set, Hash: hashOf(revisions.Latest), RetryAt: c.failuresOf(set).retryAt, Now: time.Now()}
	if state.Pods, err = c.pods.Claim(ctx, set); err != nil {
		return time.Time{}, err
	}
	if state.Nodes, err = c.nodes.List(labels.Everything()); err != nil {
		return time.Time{}, err
	}
	plan := Decide(state)
	plan.Status.CollisionCount = revisions.Collisions
	updated := *set
	updated.Status = plan.Status
	return plan.WakeAt, errors.Join(
		c.apply(ctx, state, plan),
		c.Report(ctx, set, &updated),
		c.history.Prune(ctx, set, revisions, set.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
			return slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return hashOf(pod) == hashOf(revision) })
		}),
	)
}

func (c *daemons) apply(ctx context.Context, s State, plan Plan) error {
	var create, remove []*corev1.Pod
	for _, node := range plan.Create {
		create = append(create, NewPod(s.Set, s.Hash, node))
	}
	for _, removal := range plan.Delete {
		pod := removal.Pod
		remove = append(remove, pod)
		switch removal.Why {
		case Outdated:
			c.Journal.Decided(pod, journal.RolledOver, "")
		case Misplaced:
			c.Journal.Decided(pod, journal.Dismissed, "Its node no longer fitted the set's nodeSelector, affinity or tolerations.")
		case Duplicate:
			c.Journal.Decided(pod, journal.Dismissed, "Its node had another of the set's pods.")
		case Failed:
			c.backOff(s, nodeOf(pod))
			c.Events.Eventf(s.Set, corev1.EventTypeWarning, "FailedDaemonPod", "Found failed daemon pod %s on node %s, will try to kill it", controller.KeyOf(pod), nodeOf(pod))
		case Succeeded:
			c.Events.Eventf(s.Set, corev1.EventTypeNormal, "SucceededDaemonPod", "Found succeeded daemon pod %s on node %s, will try to delete it", controller.KeyOf(pod), nodeOf(pod))
		}
	}
	return errors.Join(c.pods.CreateAll(ctx, s.Set, create), c.pods.DeleteAll(ctx, s.Set, remove))
}

func (c *daemons) failuresOf(set *appsv1.DaemonSet) *failures {
	if known, found := c.failures.Load(controller.KeyOf(set)); found && known.(*failures).generation == set.Generation {
		return known.(*failures)
	}
	fresh := &failures{generation: set.Generation, count: map[string]int{}, retryAt: map[string]time.Time{}}
	c.failures.Store(controller.KeyOf(set), fresh)
	return fresh
}

func (c *daemons) backOff(s State, node string) {
	f := c.failuresOf(s.Set)
	if s.Now.Sub(f.retryAt[node]) > c.scale.Of(lastRetry) {
		f.count[node] = 0
	}
	f.count[node]++
	f.retryAt[node] = s.Now.Add(c.scale.Of(timing.Doubling(firstRetry, lastRetry, f.count[node])))
}
