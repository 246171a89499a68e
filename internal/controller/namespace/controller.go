package namespace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/inventory"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/journal"
)

const (
	workers = 5
	// recheck is for what no watch reports: a silent API group's return, or the end of an object that cannot be watched.
	recheck = 10 * time.Second
)

type deleter struct {
	*controller.Loop
	client     corev1client.NamespaceInterface
	namespaces corelisters.NamespaceLister
	inventory  *inventory.Inventory
	journal    *journal.Journal
}

// New makes the namespace controller.
func New(env controller.Env, inv *inventory.Inventory) controller.Controller {
	namespaces := env.Informers.Core().V1().Namespaces()
	d := &deleter{client: env.Client.CoreV1().Namespaces(), namespaces: namespaces.Lister(), inventory: inv, journal: env.Journal}
	d.Loop = controller.NewLoop("namespace", workers, d.sync)
	controller.Watch(d.Loop, namespaces.Informer(), func(old, cur *corev1.Namespace) {
		if cur != nil && cur.DeletionTimestamp != nil && (old == nil || old.DeletionTimestamp == nil || old.UID != cur.UID) {
			d.Add(controller.KeyOf(cur))
		}
	})
	inv.Subscribe(d.contentChanged)
	return d
}

func (d *deleter) contentChanged(r inventory.Resource, old, cur metav1.Object) {
	if !r.Namespaced || (old != nil && cur != nil && len(old.GetFinalizers()) == len(cur.GetFinalizers())) {
		return
	}
	obj := cur
	if obj == nil {
		obj = old
	}
	namespace, err := d.namespaces.Get(obj.GetNamespace())
	// A request that was admitted just before the deletion can be stored after the namespace has gone.
	stray := err != nil && old == nil
	if stray || (err == nil && namespace.DeletionTimestamp != nil) {
		d.Add(controller.Key{Name: obj.GetNamespace()})
	}
}

func (d *deleter) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	// What follows destroys data, so the cache is not good enough: the name may be in use again.
	namespace, err := d.client.Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return time.Time{}, d.removeStrays(ctx, key.Name)
	case err != nil:
		return time.Time{}, fmt.Errorf("read namespace %s: %w", key.Name, err)
	case namespace.DeletionTimestamp == nil || !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes):
		return time.Time{}, nil
	}
	remains := d.empty(ctx, key.Name)
	status := corev1.NamespaceStatus{Phase: corev1.NamespaceTerminating, Conditions: Conditions(namespace.Status.Conditions, remains, time.Now())}
	if !equality.Semantic.DeepEqual(status, namespace.Status) {
		namespace.Status = status
		if namespace, err = d.client.UpdateStatus(ctx, namespace, metav1.UpdateOptions{}); err != nil {
			return time.Time{}, fmt.Errorf("report on namespace %s: %w", key.Name, err)
		}
	}
	if !remains.None() {
		return time.Now().Add(recheck), nil
	}
	namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	if _, err := d.client.Finalize(ctx, namespace, metav1.UpdateOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return time.Time{}, fmt.Errorf("finalize namespace %s: %w", key.Name, err)
	}
	return time.Time{}, nil
}

// empty deletes a namespace's contents. Pods go first, as upstream has it, so that none outlives the policies that confine it.
func (d *deleter) empty(ctx context.Context, namespace string) Remains {
	remains := Remains{Objects: map[schema.GroupResource]int{}, Finalizers: map[string]int{}}
	pods := inventory.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("pods"), Namespaced: true}
	if d.clear(ctx, pods, namespace, &remains); !remains.None() {
		return remains
	}
	var resources []inventory.Resource
	resources, remains.Discovery = d.contents(ctx)
	for _, r := range resources {
		d.clear(ctx, r, namespace, &remains)
	}
	return remains
}

// contents returns the resources that may have objects in a namespace.
func (d *deleter) contents(ctx context.Context) ([]inventory.Resource, error) {
	resources, err := d.inventory.Discover(ctx)
	return slices.DeleteFunc(resources, func(r inventory.Resource) bool {
		return !r.Namespaced || !r.Supports("list", "delete") || d.inventory.Unused(r)
	}), err
}

// clear deletes one resource's objects, and adds those that linger to remains.
func (d *deleter) clear(ctx context.Context, r inventory.Resource, namespace string, remains *Remains) {
	left, err := d.list(ctx, r, namespace)
	if err == nil && slices.ContainsFunc(left, func(obj metav1.PartialObjectMetadata) bool { return obj.DeletionTimestamp == nil }) {
		deleteErr := d.deleteAll(ctx, r, left)
		left, err = d.list(ctx, r, namespace)
		err = errors.Join(deleteErr, err)
	}
	if err != nil {
		remains.Failures = append(remains.Failures, err)
	}
	for _, obj := range left {
		remains.Objects[r.GroupResource()]++
		for _, finalizer := range obj.Finalizers {
			remains.Finalizers[finalizer]++
		}
	}
}

func (d *deleter) list(ctx context.Context, r inventory.Resource, namespace string) ([]metav1.PartialObjectMetadata, error) {
	list, err := d.inventory.Client(r, namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, controller.IgnoreNotFound(err)
	}
	return list.Items, nil
}

func (d *deleter) deleteAll(ctx context.Context, r inventory.Resource, objects []metav1.PartialObjectMetadata) error {
	return owned.Each(objects, func(obj metav1.PartialObjectMetadata) error {
		if obj.DeletionTimestamp != nil {
			return nil
		}
		if r.GroupResource() == corev1.Resource("pods") {
			d.journal.Decided(&obj, journal.NamespaceDeleted, "")
		}
		return controller.IgnoreNotFound(d.inventory.Client(r, obj.Namespace).Delete(ctx, obj.Name, metav1.DeleteOptions{
			Preconditions:     metav1.NewUIDPreconditions(string(obj.UID)),
			PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
		}))
	})
}

// removeStrays deletes objects whose namespace does not exist. It checks that after listing
// them and deletes by UID, so it never touches the contents of a new namespace of the same name.
func (d *deleter) removeStrays(ctx context.Context, namespace string) error {
	resources, err := d.contents(ctx)
	if len(resources) == 0 {
		return err
	}
	for _, r := range resources {
		strays, err := d.list(ctx, r, namespace)
		if err != nil {
			return fmt.Errorf("list %s in the deleted namespace %s: %w", r.GroupResource(), namespace, err)
		}
		if len(strays) == 0 {
			continue
		}
		if _, err := d.client.Get(ctx, namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		if err := d.deleteAll(ctx, r, strays); err != nil {
			return fmt.Errorf("delete %s in the deleted namespace %s: %w", r.GroupResource(), namespace, err)
		}
	}
	return nil
}
