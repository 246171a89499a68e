package statefulset

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
)

// claimChanged wakes the sets that a claim may be named after. Most claims have no owner to go by.
func (c *keeper) claimChanged(old, cur *corev1.PersistentVolumeClaim) {
	if cur == nil {
		cur = old
	}
	for _, set := range c.InNamespace(cur.Namespace) {
		if strings.Contains(cur.Name, "-"+set.Name+"-") {
			c.Add(controller.KeyOf(set))
		}
	}
}

// createClaims makes the claims that a pod lacks. It fails if one of them is on its way out.
func (c *keeper) createClaims(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim, found := c.claims.Get(controller.Key{Namespace: set.Namespace, Name: claimName(&template, pod.Name)})
		if found && pod.UID == "" && (claim.DeletionTimestamp != nil || doomed(claim, pod.Name)) {
			return fmt.Errorf("pvc %s is being deleted", claim.Name)
		}
		if found {
			continue
		}
		claim = newClaim(set, &template, pod.Name)
		claim.OwnerReferences, _ = ClaimOwners(set, pod, claim)
		created, err := c.client.CoreV1().PersistentVolumeClaims(set.Namespace).Create(ctx, claim, metav1.CreateOptions{})
		c.claims.NoteWrite(set, created, err)
		switch {
		case err == nil:
			c.Events.Eventf(set, corev1.EventTypeNormal, "SuccessfulCreate", "create Claim %s Pod %s in StatefulSet %s success", claim.Name, pod.Name, set.Name)
			continue
		case !apierrors.IsAlreadyExists(err) && owned.UnlessNamespaceTerminating(err) != nil:
			c.Events.Eventf(set, corev1.EventTypeWarning, "FailedCreate", "create Claim %s for Pod %s in StatefulSet %s failed error: %v", claim.Name, pod.Name, set.Name, err)
		}
		return fmt.Errorf("failed to create PVC %s: %w", claim.Name, err)
	}
	return nil
}

// applyRetention gives a pod's claims the owners that the retention policy calls for.
func (c *keeper) applyRetention(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim, found := c.claims.Get(controller.Key{Namespace: set.Namespace, Name: claimName(&template, pod.Name)})
		if !found {
			continue
		}
		refs, ok := ClaimOwners(set, pod, claim)
		if !ok {
			c.Events.Eventf(set, corev1.EventTypeWarning, "ConflictingController",
				"PersistentVolumeClaim %s has a conflicting OwnerReference that acts as a managing controller, the retention policy is ignored for this claim", claim.Name)
		}
		if equality.Semantic.DeepEqual(refs, claim.OwnerReferences) {
			continue
		}
		if _, err := c.claims.SetOwners(ctx, set, claim, refs); controller.IgnoreNotFound(err) != nil {
			return fmt.Errorf("set the owners of claim %s: %w", claim.Name, err)
		}
	}
	return nil
}
