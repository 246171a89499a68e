package owned

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
)

// Children reads and writes the objects of kind C that belong to owners of kind T.
type Children[T, C Object] struct {
	// Member, if set, narrows what the owner's selector picks.
	Member func(owner T, child C) bool

	owners   *Controller[T]
	informer cache.SharedIndexInformer
	client   func(namespace string) Client[C]
}

// Own makes a controller sync an owner when one of its children changes, or an orphan that it could adopt appears.
func Own[T, C Object](owners *Controller[T], informer cache.SharedIndexInformer, client func(namespace string) Client[C]) *Children[T, C] {
	c := &Children[T, C]{owners: owners, informer: informer, client: client}
	owners.index(informer)
	controller.Watch(owners.Loop, informer, c.changed)
	return c
}

func (c *Children[T, C]) changed(old, cur C) {
	var none C
	if old != none {
		c.owners.addControllerOf(old)
	}
	if cur == none {
		return
	}
	if metav1.GetControllerOfNoCopy(cur) != nil {
		c.owners.addControllerOf(cur)
		return
	}
	sameOrphan := old != none && metav1.GetControllerOfNoCopy(old) == nil && maps.Equal(old.GetLabels(), cur.GetLabels())
	if sameOrphan || c.owners.config.Selector == nil {
		return
	}
	for _, owner := range c.owners.InNamespace(cur.GetNamespace()) {
		if c.matcher(owner)(cur) {
			c.owners.Add(controller.KeyOf(owner))
		}
	}
}

// addControllerOf queues the object's controller, if that is of this controller's kind.
func (c *Controller[T]) addControllerOf(child metav1.Object) {
	if ref := metav1.GetControllerOfNoCopy(child); ref != nil && ref.Kind == c.config.Kind.Kind {
		c.Add(controller.Key{Namespace: child.GetNamespace(), Name: ref.Name})
	}
}

func (c *Children[T, C]) matcher(owner T) func(C) bool {
	selector := c.owners.config.Selector(owner)
	return func(child C) bool {
		return selector.Matches(labels.Set(child.GetLabels())) && (c.Member == nil || c.Member(owner, child))
	}
}

// Get returns an object from the cache, whoever owns it.
func (c *Children[T, C]) Get(key controller.Key) (C, bool) { return Cached[C](c.informer, key) }

// Of returns the cached children that an object controls.
func (c *Children[T, C]) Of(owner metav1.Object) []C { return ControlledBy[C](c.informer, owner) }

// Claim returns the owner's children, once it has adopted the orphans that its
// selector picks and released the children that it no longer does.
func (c *Children[T, C]) Claim(ctx context.Context, owner T) ([]C, error) {
	matches := c.matcher(owner)
	var claimed []C
	for _, child := range c.Of(owner) {
		if matches(child) {
			claimed = append(claimed, child)
		} else if err := c.release(ctx, owner, child); err != nil {
			return nil, err
		}
	}
	if len(claimed) > largeFamily {
		c.owners.holds.pause(owner, time.Duration(len(claimed))*restPerChild)
	}
	// Orphans are read last, so a child that is orphaned between the two reads is never missed and replaced.
	orphans := slices.DeleteFunc(controller.ByIndex[C](c.informer, ownerIndex, orphansOf(owner.GetNamespace())), func(orphan C) bool {
		return orphan.GetDeletionTimestamp() != nil || !matches(orphan) ||
			slices.ContainsFunc(claimed, func(child C) bool { return child.GetUID() == orphan.GetUID() })
	})
	if len(orphans) == 0 || owner.GetDeletionTimestamp() != nil {
		return claimed, nil
	}
	adopted, err := c.adopt(ctx, owner, orphans)
	return append(claimed, adopted...), err
}

func (c *Children[T, C]) release(ctx context.Context, owner T, child C) error {
	if owner.GetDeletionTimestamp() != nil {
		return nil
	}
	_, err := c.SetOwners(ctx, owner, child, WithoutOwner(child.GetOwnerReferences(), owner.GetUID()))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("release %s: %w", controller.KeyOf(child), err)
	}
	return nil
}

func (c *Children[T, C]) adopt(ctx context.Context, owner T, orphans []C) ([]C, error) {
	// The cache may not know that the owner is being deleted, and that these are the children it has just let go.
	if err := c.owners.confirmLive(ctx, owner); err != nil {
		return nil, err
	}
	var adopted []C
	for _, orphan := range orphans {
		refs := append(WithoutOwner(orphan.GetOwnerReferences(), owner.GetUID()), c.owners.Ref(owner))
		child, err := c.SetOwners(ctx, owner, orphan, refs)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("adopt %s: %w", controller.KeyOf(orphan), err)
		}
		adopted = append(adopted, child)
	}
	return adopted, nil
}

// SetOwners fails with a conflict if the child has changed, so of two owners that both want it only one wins.
func (c *Children[T, C]) SetOwners(ctx context.Context, owner T, child C, refs []metav1.OwnerReference) (C, error) {
	return c.PatchMetadata(ctx, owner, child, map[string]any{"resourceVersion": child.GetResourceVersion(), "ownerReferences": refs})
}

// confirmLive asks the API server whether the owner exists and is not being deleted.
func (c *Controller[T]) confirmLive(ctx context.Context, owner T) error {
	live, err := c.config.Client(owner.GetNamespace()).Get(ctx, owner.GetName(), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read %s %s: %w", c.config.Kind.Kind, controller.KeyOf(owner), err)
	}
	if err != nil || live.GetUID() != owner.GetUID() || live.GetDeletionTimestamp() != nil {
		return c.deleted(owner)
	}
	return nil
}

// Ref returns the reference that makes owner an object's controller.
func (c *Controller[T]) Ref(owner T) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, c.config.Kind)
}

// WithoutOwner returns a copy of refs that does not name an owner.
func WithoutOwner(refs []metav1.OwnerReference, owner types.UID) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(refs), func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}

// Create makes child, in the owner's namespace and under its control.
func (c *Children[T, C]) Create(ctx context.Context, owner T, child C) (C, error) {
	child.SetNamespace(owner.GetNamespace())
	child.SetOwnerReferences([]metav1.OwnerReference{c.owners.Ref(owner)})
	written, err := c.client(owner.GetNamespace()).Create(ctx, child, metav1.CreateOptions{})
	c.NoteWrite(owner, written, err)
	return written, err
}

// Update replaces a child.
func (c *Children[T, C]) Update(ctx context.Context, owner T, child C) (C, error) {
	written, err := c.client(owner.GetNamespace()).Update(ctx, child, metav1.UpdateOptions{})
	c.NoteWrite(owner, written, err)
	return written, err
}

// PatchMetadata applies a merge patch to a child's metadata, but not to a namesake that has replaced it.
func (c *Children[T, C]) PatchMetadata(ctx context.Context, owner T, child C, fields map[string]any) (written C, err error) {
	fields["uid"] = child.GetUID()
	patch, err := json.Marshal(map[string]any{"metadata": fields})
	if err != nil {
		return written, err
	}
	written, err = c.client(owner.GetNamespace()).Patch(ctx, child.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	c.NoteWrite(owner, written, err)
	return written, err
}

// NoteWrite holds the owner's next sync back until the cache shows the outcome of a write.
func (c *Children[T, C]) NoteWrite(owner T, written C, err error) {
	c.owners.holds.noteWrite(owner, c.informer, written, err)
}

// Delete deletes a child and, in the background, its own. One that is already gone is no error.
func (c *Children[T, C]) Delete(ctx context.Context, owner T, child C) error {
	err := c.client(owner.GetNamespace()).Delete(ctx, child.GetName(), metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(child.GetUID())),
		PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
	})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		c.owners.holds.noteFailure(owner, err)
		return err
	}
	c.owners.holds.noteDelete(owner, c.informer, child)
	return nil
}
