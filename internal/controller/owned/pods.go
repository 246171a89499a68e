package owned

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/podstatus"
)

const (
	// Burst is the most pods that one sync creates or deletes.
	Burst = 500
	// inFlight is the most requests that one sync makes at once.
	inFlight = 32
)

// Pods creates and deletes an owner's pods, with upstream's events.
type Pods[T Object] struct {
	*Children[T, *corev1.Pod]
}

// OwnPods is Own for pods.
func OwnPods[T Object](env controller.Env, owners *Controller[T]) Pods[T] {
	client := func(namespace string) Client[*corev1.Pod] { return env.Client.CoreV1().Pods(namespace) }
	return Pods[T]{Own(owners, env.Informers.Core().V1().Pods().Informer(), client)}
}

// WatchStoppedPods syncs an owner when a pod of one of its children stops or goes,
// which a rollout that recreates waits for and no child's status shows.
func (c *Children[T, C]) WatchStoppedPods(pods cache.SharedIndexInformer) {
	c.owners.index(pods)
	controller.Watch(c.owners.Loop, pods, func(old, cur *corev1.Pod) {
		if old == nil || (cur != nil && !podstatus.Finished(cur)) {
			return
		}
		if ref := metav1.GetControllerOfNoCopy(old); ref != nil {
			if child, found := c.Get(controller.Key{Namespace: old.Namespace, Name: ref.Name}); found {
				c.owners.addControllerOf(child)
			}
		}
	})
}

// NewPod returns a pod made from a template and named after its owner.
func NewPod(owner metav1.Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	prefix := owner.GetName() + "-"
	if len(validation.NameIsDNSSubdomain(prefix, true)) > 0 {
		prefix = owner.GetName()
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    owner.GetNamespace(),
			GenerateName: prefix,
			Labels:       maps.Clone(template.Labels),
			Annotations:  maps.Clone(template.Annotations),
			Finalizers:   slices.Clone(template.Finalizers),
		},
		Spec: *template.Spec.DeepCopy(),
	}
}

// CreateAll creates pods with a slow start.
func (p Pods[T]) CreateAll(ctx context.Context, owner T, pods []*corev1.Pod) error {
	return UnlessNamespaceTerminating(SlowStart(pods, func(pod *corev1.Pod) error { return p.create(ctx, owner, pod) }))
}

func (p Pods[T]) create(ctx context.Context, owner T, pod *corev1.Pod) error {
	created, err := p.Create(ctx, owner, pod)
	switch {
	case err == nil:
		p.owners.Events.Eventf(owner, corev1.EventTypeNormal, "SuccessfulCreate", "Created pod: %s", created.Name)
	case UnlessNamespaceTerminating(err) != nil:
		p.owners.Events.Eventf(owner, corev1.EventTypeWarning, "FailedCreate", "Error creating: %v", err)
	}
	return err
}

// DeleteAll deletes pods, and returns the first failure.
func (p Pods[T]) DeleteAll(ctx context.Context, owner T, pods []*corev1.Pod) error {
	return Each(pods, func(pod *corev1.Pod) error {
		if err := p.Delete(ctx, owner, pod); err != nil {
			p.owners.Events.Eventf(owner, corev1.EventTypeWarning, "FailedDelete", "Error deleting: %v", err)
			return fmt.Errorf("unable to delete pods: %w", err)
		}
		p.owners.Events.Eventf(owner, corev1.EventTypeNormal, "SuccessfulDelete", "Deleted pod: %s", pod.Name)
		return nil
	})
}

// Each calls request for every item, several at once, and returns the first failure.
func Each[I any](items []I, request func(I) error) error {
	var group errgroup.Group
	group.SetLimit(inFlight)
	for _, item := range items {
		group.Go(func() error { return request(item) })
	}
	return group.Wait()
}

// SlowStart is Each in batches that double. It stops after a batch with a
// failure, so a quota that refuses everything costs one request and one event.
func SlowStart[I any](items []I, request func(I) error) error {
	for size := 1; len(items) > 0; size *= 2 {
		batch := items[:min(size, len(items))]
		items = items[len(batch):]
		if err := Each(batch, request); err != nil {
			return err
		}
	}
	return nil
}

// UnlessNamespaceTerminating drops the refusal to create in a namespace that is being deleted, which no retry cures.
func UnlessNamespaceTerminating(err error) error {
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
