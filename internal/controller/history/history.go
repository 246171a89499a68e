// Package history keeps the pod templates of a DaemonSet or StatefulSet as
// ControllerRevisions, in the form that `kubectl rollout` reads.
package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
)

// Keeper keeps the revisions of one kind of owner.
type Keeper[T owned.Object] struct {
	owners    *owned.Controller[T]
	revisions *owned.Children[T, *appsv1.ControllerRevision]
	hashLabel string
}

// History is one owner's revisions.
type History struct {
	// Latest has the owner's present template. Older has the rest, oldest first.
	Latest *appsv1.ControllerRevision
	Older  []*appsv1.ControllerRevision
	// Collisions is the count for the owner's status.
	Collisions *int32
}

// NewKeeper makes a keeper that labels each revision with its hash under hashLabel.
func NewKeeper[T owned.Object](env controller.Env, owners *owned.Controller[T], hashLabel string) *Keeper[T] {
	client := func(ns string) owned.Client[*appsv1.ControllerRevision] {
		return env.Client.AppsV1().ControllerRevisions(ns)
	}
	revisions := owned.Own(owners, env.Informers.Apps().V1().ControllerRevisions().Informer(), client)
	return &Keeper[T]{owners: owners, revisions: revisions, hashLabel: hashLabel}
}

// Record makes template the owner's latest revision: a new one, or an earlier one with a new number.
func (k *Keeper[T]) Record(ctx context.Context, owner T, template *corev1.PodTemplateSpec, collisions *int32) (History, error) {
	all, err := k.revisions.Claim(ctx, owner)
	if err != nil {
		return History{}, err
	}
	data, err := encode(template)
	if err != nil {
		return History{}, fmt.Errorf("encode the template of %s: %w", owner.GetName(), err)
	}
	slices.SortFunc(all, func(a, b *appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), owned.OlderFirst(a, b))
	})
	next := int64(1)
	if len(all) > 0 {
		next = all[len(all)-1].Revision + 1
	}
	i := find(all, data, template)
	if i < 0 {
		h := History{Older: all, Collisions: collisions}
		err := k.create(ctx, owner, &h, template, &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: data}, Revision: next})
		return h, err
	}
	latest := all[i]
	if i < len(all)-1 {
		latest = latest.DeepCopy()
		latest.Revision = next
		if latest, err = k.revisions.Update(ctx, owner, latest); err != nil {
			return History{}, fmt.Errorf("renumber revision %s: %w", all[i].Name, err)
		}
	}
	return History{Latest: latest, Older: slices.Delete(all, i, i+1), Collisions: collisions}, nil
}

// find decodes only if no revision has the same bytes, as one written by another version may not.
func find(revisions []*appsv1.ControllerRevision, data []byte, template *corev1.PodTemplateSpec) int {
	for i, revision := range slices.Backward(revisions) {
		if bytes.Equal(revision.Data.Raw, data) {
			return i
		}
	}
	return slices.IndexFunc(revisions, func(revision *appsv1.ControllerRevision) bool { return holds(revision, template) })
}

func holds(revision *appsv1.ControllerRevision, template *corev1.PodTemplateSpec) bool {
	held, err := Template(revision)
	return err == nil && equality.Semantic.DeepEqual(held, template)
}

func (k *Keeper[T]) create(ctx context.Context, owner T, h *History, template *corev1.PodTemplateSpec, revision *appsv1.ControllerRevision) (err error) {
	for {
		hash := owned.TemplateHash(template, h.Collisions)
		revision.ObjectMeta = metav1.ObjectMeta{
			Name:        owned.HashedName(owner.GetName(), hash),
			Labels:      labels.Merge(template.Labels, labels.Set{k.hashLabel: hash}),
			Annotations: maps.Clone(owner.GetAnnotations()),
		}
		if h.Latest, err = k.revisions.Create(ctx, owner, revision); err == nil {
			return nil
		}
		if !apierrors.IsAlreadyExists(err) || !k.collides(owner, revision.Name, template) {
			return fmt.Errorf("create revision %s: %w", revision.Name, err)
		}
		h.Collisions = ptr.To(ptr.Deref(h.Collisions, 0) + 1)
	}
}

// collides tells a name that is taken for good from one whose holder is about to be
// seen, adopted or collected. Changing the hash for the latter would replace every pod.
func (k *Keeper[T]) collides(owner T, name string, template *corev1.PodTemplateSpec) bool {
	holder, seen := k.revisions.Get(controller.Key{Namespace: owner.GetNamespace(), Name: name})
	if !seen || !holds(holder, template) {
		return seen
	}
	if ref := metav1.GetControllerOfNoCopy(holder); ref != nil {
		return ref.Kind != k.owners.Ref(owner).Kind
	}
	return !labels.SelectorFromValidatedSet(template.Labels).Matches(labels.Set(holder.Labels))
}

// Prune deletes the oldest revisions that are not in use, until at most limit of them are left.
func (k *Keeper[T]) Prune(ctx context.Context, owner T, h History, limit *int32, inUse func(*appsv1.ControllerRevision) bool) error {
	if limit == nil || len(h.Older) <= int(*limit) {
		return nil
	}
	unused := slices.DeleteFunc(slices.Clone(h.Older), inUse)
	for _, revision := range unused[:max(len(unused)-max(int(*limit), 0), 0)] {
		if err := k.revisions.Delete(ctx, owner, revision); err != nil {
			return fmt.Errorf("delete revision %s: %w", revision.Name, err)
		}
	}
	return nil
}

// encode gives the strategic merge patch that restores a template. kubectl compares it byte for byte with its own.
func encode(template *corev1.PodTemplateSpec) ([]byte, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
	if err != nil {
		return nil, err
	}
	fields["$patch"] = "replace"
	return json.Marshal(map[string]any{"spec": map[string]any{"template": fields}})
}

// Template returns the pod template that a revision holds.
func Template(revision *appsv1.ControllerRevision) (*corev1.PodTemplateSpec, error) {
	var patch struct {
		Spec struct {
			Template corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(revision.Data.Raw, &patch); err != nil {
		return nil, fmt.Errorf("read revision %s: %w", revision.Name, err)
	}
	return &patch.Spec.Template, nil
}
