// Package garbage deletes objects whose owners are gone, and carries out foreground and orphan deletion.
package garbage

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// OwnerState is what has become of an owner.
type OwnerState int

// The states of an owner.
const (
	// Present also stands for an owner that cannot be looked up.
	Present OwnerState = iota
	Gone
	// Waiting is being deleted in the foreground, and waits for its dependents.
	Waiting
)

// Action is what to do about an object.
type Action int

// The actions on an object that is not yet being deleted.
const (
	Keep Action = iota
	// SetOwners replaces its owner references.
	SetOwners
	Delete
)

// Plan is the decision about one object.
type Plan struct {
	Action Action
	// Owners are the references to write, for SetOwners.
	Owners []metav1.OwnerReference
	// Policy is how to treat the object's own dependents, for Delete.
	Policy metav1.DeletionPropagation
}

// Decide says whether an object has outlived its owners. dependents is asked only while an owner waits.
func Decide(obj metav1.Object, owners map[types.UID]OwnerState, dependents func() []metav1.Object) Plan {
	refs := obj.GetOwnerReferences()
	present := slices.DeleteFunc(slices.Clone(refs), func(ref metav1.OwnerReference) bool { return owners[ref.UID] != Present })
	switch {
	case obj.GetDeletionTimestamp() != nil || len(present) == len(refs):
		return Plan{}
	case len(present) > 0:
		return Plan{Action: SetOwners, Owners: present}
	}
	if slices.ContainsFunc(refs, func(ref metav1.OwnerReference) bool { return owners[ref.UID] == Waiting }) {
		if below := dependents(); len(below) > 0 {
			return cascade(refs, below)
		}
	}
	switch {
	case slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents):
		return Plan{Action: Delete, Policy: metav1.DeletePropagationOrphan}
	case slices.Contains(obj.GetFinalizers(), metav1.FinalizerDeleteDependents):
		return Plan{Action: Delete, Policy: metav1.DeletePropagationForeground}
	}
	return Plan{Action: Delete, Policy: metav1.DeletePropagationBackground}
}

// cascade passes a foreground deletion down. A dependent that is itself waiting
// may close a cycle of owners, which the object breaks by no longer blocking its own.
func cascade(refs []metav1.OwnerReference, dependents []metav1.Object) Plan {
	if !slices.ContainsFunc(dependents, waiting) || !slices.ContainsFunc(refs, blocking) {
		return Plan{Action: Delete, Policy: metav1.DeletePropagationForeground}
	}
	unblocked := slices.Clone(refs)
	for i := range unblocked {
		unblocked[i].BlockOwnerDeletion = ptr.To(false)
	}
	return Plan{Action: SetOwners, Owners: unblocked}
}

// Blocks reports whether a dependent holds up its owner's foreground deletion.
func Blocks(dependent metav1.Object, owner types.UID) bool {
	return slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner && blocking(ref) })
}

func blocking(ref metav1.OwnerReference) bool { return ptr.Deref(ref.BlockOwnerDeletion, false) }

func waiting(obj metav1.Object) bool   { return heldBy(obj, metav1.FinalizerDeleteDependents) }
func orphaning(obj metav1.Object) bool { return heldBy(obj, metav1.FinalizerOrphanDependents) }

func heldBy(obj metav1.Object, finalizer string) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), finalizer)
}
