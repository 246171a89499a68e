package garbage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/inventory"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/journal"
)

const (
	workers = 10
	// remembered is how many deleted objects the collector need not ask about.
	remembered = 1000
	// unwatchedRecheck is how often it looks for an owner whose deletion no watch would report.
	unwatchedRecheck = 10 * time.Second
)

// The collector keeps no graph: the inventory's index leads from an owner to its dependents.
// It decides from the cache, and makes every write conditional on the version that it saw.
type collector struct {
	*controller.Loop
	inventory *inventory.Inventory
	events    record.EventRecorder
	journal   *journal.Journal
	gone      *lru.Cache
}

// New makes the garbage collector.
func New(env controller.Env, inv *inventory.Inventory) controller.Controller {
	c := &collector{inventory: inv, journal: env.Journal, events: env.Recorder("garbage-collector-controller"), gone: lru.New(remembered)}
	c.Loop = controller.NewLoop("garbage collector", workers, c.sync)
	inv.Subscribe(c.changed)
	return c
}

// queue keys an object by its namespace and "RESOURCE/NAME".
func (c *collector) queue(item inventory.Item) {
	c.Add(controller.Key{Namespace: item.GetNamespace(), Name: item.Resource.GroupResource().String() + "/" + item.GetName()})
}

func (c *collector) changed(r inventory.Resource, old, cur metav1.Object) {
	if old != nil && (cur == nil || cur.GetUID() != old.GetUID()) {
		c.gone.Add(old.GetUID(), nil)
		c.queueDependents(old)
		c.queueWaitingOwners(old)
		old = nil
	}
	if cur == nil {
		return
	}
	if waiting(cur) && (old == nil || !waiting(old)) {
		c.queueDependents(cur)
	}
	var before []metav1.OwnerReference
	if old != nil {
		before = old.GetOwnerReferences()
	}
	ownersChanged := !slices.EqualFunc(before, cur.GetOwnerReferences(), func(a, b metav1.OwnerReference) bool { return reflect.DeepEqual(a, b) })
	if ownersChanged && old != nil {
		c.queueWaitingOwners(old)
	}
	if ownersChanged || waiting(cur) || orphaning(cur) {
		c.queue(inventory.Item{Resource: r, Object: cur})
	}
}

func (c *collector) queueDependents(owner metav1.Object) {
	for _, dependent := range c.inventory.Dependents(owner) {
		c.queue(dependent)
	}
}

func (c *collector) queueWaitingOwners(dependent metav1.Object) {
	for _, ref := range dependent.GetOwnerReferences() {
		if r, known := c.inventory.ByKind(ref); known {
			if owner, found := c.cachedOwner(r, dependent, ref); found && waiting(owner) {
				c.queue(owner)
			}
		}
	}
}

func (c *collector) cachedOwner(r inventory.Resource, dependent metav1.Object, ref metav1.OwnerReference) (inventory.Item, bool) {
	owner, found := c.inventory.Get(r.GroupResource(), controller.Key{Namespace: dependent.GetNamespace(), Name: ref.Name})
	return owner, found && owner.GetUID() == ref.UID
}

func (c *collector) sync(ctx context.Context, key controller.Key) (wakeAt time.Time, err error) {
	resource, name, _ := strings.Cut(key.Name, "/")
	item, found := c.inventory.Get(schema.ParseGroupResource(resource), controller.Key{Namespace: key.Namespace, Name: name})
	switch {
	case !found:
	case orphaning(item):
		err = c.orphanDependents(ctx, item)
	case waiting(item):
		err = c.finishForeground(ctx, item)
	case item.GetDeletionTimestamp() == nil:
		wakeAt, err = c.collect(ctx, item)
	}
	return wakeAt, err
}

func (c *collector) collect(ctx context.Context, item inventory.Item) (wakeAt time.Time, lookupErr error) {
	owners := map[types.UID]OwnerState{}
	for _, ref := range item.GetOwnerReferences() {
		state, watched, err := c.lookUp(ctx, item, ref)
		owners[ref.UID], lookupErr = state, errors.Join(lookupErr, err)
		// A failed look-up is repeated with back-off instead.
		if !watched && err == nil {
			wakeAt = time.Now().Add(unwatchedRecheck)
		}
	}
	plan := Decide(item, owners, func() (dependents []metav1.Object) {
		for _, dependent := range c.inventory.Dependents(item) {
			dependents = append(dependents, dependent)
		}
		return dependents
	})
	switch plan.Action {
	case SetOwners:
		return time.Time{}, c.patch(ctx, item, "ownerReferences", plan.Owners)
	case Delete:
		if item.Resource.GroupResource() == corev1.Resource("pods") {
			c.journal.Decided(item, journal.OwnerDeleted, "")
		}
		return time.Time{}, controller.IgnoreNotFound(c.inventory.Client(item.Resource, item.GetNamespace()).Delete(ctx, item.GetName(), metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: ptr.To(item.GetUID()), ResourceVersion: ptr.To(item.GetResourceVersion())},
			PropagationPolicy: &plan.Policy,
		}))
	}
	return wakeAt, lookupErr
}

// lookUp never takes an owner's absence from the cache as proof. watched says whether a change of its state will be noticed.
func (c *collector) lookUp(ctx context.Context, item inventory.Item, ref metav1.OwnerReference) (state OwnerState, watched bool, err error) {
	r, known := c.inventory.ByKind(ref)
	if known && r.Namespaced && item.GetNamespace() == "" {
		c.events.Eventf(reference(item), corev1.EventTypeWarning, "OwnerRefInvalidNamespace",
			"ownerRef [%s/%s, namespace: , name: %s, uid: %s] does not exist in namespace \"\"", ref.APIVersion, ref.Kind, ref.Name, ref.UID)
		return Present, true, nil
	}
	if _, gone := c.gone.Get(ref.UID); gone {
		return Gone, true, nil
	}
	if !known {
		return Present, false, fmt.Errorf("find the owner %s: %s %s is not served", ref.Name, ref.APIVersion, ref.Kind)
	}
	if owner, found := c.cachedOwner(r, item, ref); found {
		return stateOf(owner), true, nil
	}
	owner, err := c.inventory.Client(r, item.GetNamespace()).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err), err == nil && owner.UID != ref.UID:
		return Gone, true, nil
	case err != nil:
		return Present, false, fmt.Errorf("find the owner %s %s: %w", ref.Kind, ref.Name, err)
	}
	return stateOf(owner), false, nil
}

func stateOf(owner metav1.Object) OwnerState {
	if waiting(owner) {
		return Waiting
	}
	return Present
}

func reference(item inventory.Item) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: item.Resource.GroupVersion().String(), Kind: item.Resource.Kind, Name: item.GetName(), UID: item.GetUID()}
}

// orphanDependents reads past the cache, because a dependent that it missed would be collected.
func (c *collector) orphanDependents(ctx context.Context, owner inventory.Item) error {
	err := owned.Each(c.inventory.AllDependents(ctx, owner, true), func(dependent inventory.Item) error {
		// Dependents may be changing all the time, and one conflict should not start the whole list again.
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := c.inventory.Client(dependent.Resource, dependent.GetNamespace()).Get(ctx, dependent.GetName(), metav1.GetOptions{})
			if err != nil {
				return controller.IgnoreNotFound(err)
			}
			dependent.Object = live
			return c.patch(ctx, dependent, "ownerReferences", owned.WithoutOwner(live.OwnerReferences, owner.GetUID()))
		})
	})
	if err != nil {
		return fmt.Errorf("orphan the dependents of %s: %w", owner.GetName(), err)
	}
	return c.removeFinalizer(ctx, owner, metav1.FinalizerOrphanDependents)
}

func (c *collector) finishForeground(ctx context.Context, owner inventory.Item) error {
	blocks := func(dependent inventory.Item) bool { return Blocks(dependent, owner.GetUID()) }
	if slices.ContainsFunc(c.inventory.Dependents(owner), blocks) {
		return nil
	}
	if slices.ContainsFunc(c.inventory.AllDependents(ctx, owner, false), blocks) {
		return apierrors.NewConflict(owner.Resource.GroupResource(), owner.GetName(), errors.New("the cache lacks some of its dependents"))
	}
	return c.removeFinalizer(ctx, owner, metav1.FinalizerDeleteDependents)
}

func (c *collector) removeFinalizer(ctx context.Context, item inventory.Item, finalizer string) error {
	return c.patch(ctx, item, "finalizers", slices.DeleteFunc(slices.Clone(item.GetFinalizers()), func(f string) bool { return f == finalizer }))
}

// patch replaces one field of an object's metadata, unless the object has changed.
func (c *collector) patch(ctx context.Context, item inventory.Item, field string, value any) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": item.GetResourceVersion(), field: value}})
	if err != nil {
		return err
	}
	_, err = c.inventory.Client(item.Resource, item.GetNamespace()).Patch(ctx, item.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	return controller.IgnoreNotFound(err)
}
