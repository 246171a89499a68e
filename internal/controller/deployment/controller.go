package deployment

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
)

type deployer struct {
	*owned.Controller[*appsv1.Deployment]
	client kubernetes.Interface
	sets   *owned.Children[*appsv1.Deployment, *appsv1.ReplicaSet]
	pods   cache.SharedIndexInformer
}

// New makes the Deployment controller.
func New(env controller.Env) controller.Controller {
	c := &deployer{client: env.Client, pods: env.Informers.Core().V1().Pods().Informer()}
	c.Controller = owned.NewController(env, owned.Config[*appsv1.Deployment]{
		Component: "deployment-controller",
		Kind:      appsv1.SchemeGroupVersion.WithKind("Deployment"),
		Informer:  env.Informers.Apps().V1().Deployments().Informer(),
		Client:    func(ns string) owned.StatusClient[*appsv1.Deployment] { return env.Client.AppsV1().Deployments(ns) },
		Selector:  func(d *appsv1.Deployment) labels.Selector { return owned.Selector(d.Spec.Selector) },
		Sync:      c.sync,
	})
	c.sets = owned.Own(c.Controller, env.Informers.Apps().V1().ReplicaSets().Informer(),
		func(ns string) owned.Client[*appsv1.ReplicaSet] { return env.Client.AppsV1().ReplicaSets(ns) })
	c.sets.WatchStoppedPods(c.pods)
	return c
}

func (c *deployer) sync(ctx context.Context, d *appsv1.Deployment) (time.Time, error) {
	sets, err := c.sets.Claim(ctx, d)
	if err != nil {
		return time.Time{}, err
	}
	state := State{Deployment: d, Sets: sets, Now: time.Now(), PodsOf: func(set *appsv1.ReplicaSet) []*corev1.Pod {
		return owned.ControlledBy[*corev1.Pod](c.pods, set)
	}}
	plan := Decide(state)
	if plan.Create != nil {
		if _, err := c.sets.Create(ctx, d, plan.Create); err != nil {
			return time.Time{}, c.createFailed(ctx, state, plan.Create.Name, err)
		}
		c.reportScaling(d, Change{Set: plan.Create})
	}
	for _, change := range plan.Update {
		if _, err := c.sets.Update(ctx, d, change.Set); err != nil {
			return time.Time{}, fmt.Errorf("update ReplicaSet %s: %w", change.Set.Name, err)
		}
		c.reportScaling(d, change)
	}
	for _, set := range plan.Prune {
		if err := c.sets.Delete(ctx, d, set); err != nil {
			return time.Time{}, fmt.Errorf("delete ReplicaSet %s: %w", set.Name, err)
		}
	}
	// The revision annotation goes with the status, where it does not raise the generation.
	return plan.WakeAt, c.Report(ctx, d, plan.Deployment)
}

func (c *deployer) reportScaling(d *appsv1.Deployment, change Change) {
	direction, to := "up", size(change.Set)
	if to < change.From {
		direction = "down"
	}
	if to != change.From {
		c.Events.Eventf(d, corev1.EventTypeNormal, "ScalingReplicaSet", "Scaled %s replica set %s from %d to %d", direction, change.Set.Name, change.From, to)
	}
}

func (c *deployer) createFailed(ctx context.Context, s State, name string, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return c.avoidCollision(ctx, s.Deployment, name)
	}
	if owned.UnlessNamespaceTerminating(err) == nil {
		return nil
	}
	message := fmt.Sprintf("Failed to create new replica set %q: %v", name, err)
	c.Events.Event(s.Deployment, corev1.EventTypeWarning, reasonCreateError, message)
	return errors.Join(err, c.Report(ctx, s.Deployment, withCreateError(s, message)))
}

// avoidCollision changes the next hash, unless the set of that name is the right one and the cache has yet to show it.
func (c *deployer) avoidCollision(ctx context.Context, d *appsv1.Deployment, name string) error {
	set, err := c.client.AppsV1().ReplicaSets(d.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read ReplicaSet %s: %w", name, err)
	}
	if _, seen := c.sets.Get(controller.KeyOf(set)); !seen && SameTemplate(d, set) {
		c.sets.NoteWrite(d, set, nil)
		c.Add(controller.KeyOf(d))
		return nil
	}
	next := d.DeepCopy()
	next.Status.CollisionCount = ptr.To(ptr.Deref(d.Status.CollisionCount, 0) + 1)
	return c.Report(ctx, d, next)
}
