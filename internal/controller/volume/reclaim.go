package volume

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/coracle/coracle/internal/controller"
)

// volumeProtection holds a deleted volume while it is bound.
const volumeProtection = "kubernetes.io/pv-protection"

func (b *binder) syncVolume(ctx context.Context, name string) error {
	volume, err := b.volumes.Get(name)
	if err != nil {
		return err
	}
	if volume.DeletionTimestamp != nil && volume.Status.Phase != corev1.VolumeBound && slices.Contains(volume.Finalizers, volumeProtection) {
		_, err = b.client.PersistentVolumes().Update(ctx, controller.WithoutFinalizer(volume.DeepCopy(), volumeProtection), metav1.UpdateOptions{})
		return err
	}
	ref := volume.Spec.ClaimRef
	if ref == nil || ref.UID == "" {
		return b.setPhase(ctx, volume, corev1.VolumeAvailable, "")
	}
	claim, err := b.claimOf(ctx, volume)
	switch {
	case err != nil:
		return err
	case claim == nil:
		return b.reclaim(ctx, volume)
	case claim.Spec.VolumeName == "" || claim.Spec.VolumeName == volume.Name:
		return nil // the claim's sync completes the binding
	case provisioned(volume) && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
		// It was made for a claim that found another meanwhile.
		return b.reclaim(ctx, volume)
	}
	volume = volume.DeepCopy()
	if metav1.HasAnnotation(volume.ObjectMeta, volumehelper.AnnBoundByController) {
		volume.Spec.ClaimRef = nil
		delete(volume.Annotations, volumehelper.AnnBoundByController)
	} else {
		volume.Spec.ClaimRef.UID = ""
	}
	_, err = b.client.PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	return err
}

func provisioned(volume *corev1.PersistentVolume) bool {
	return metav1.HasAnnotation(volume.ObjectMeta, volumehelper.AnnDynamicallyProvisioned)
}

// claimOf returns nil if a volume's claim is gone. Data may be deleted on that
// answer, so it comes from the API server and not from a cache that may be behind.
func (b *binder) claimOf(ctx context.Context, volume *corev1.PersistentVolume) (*corev1.PersistentVolumeClaim, error) {
	ref := volume.Spec.ClaimRef
	claim, err := b.claims.PersistentVolumeClaims(ref.Namespace).Get(ref.Name)
	if (err != nil || claim.UID != ref.UID) && volume.Status.Phase != corev1.VolumeReleased && ref.Namespace != "" && ref.Name != "" {
		claim, err = b.client.PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) || err == nil && claim.UID != ref.UID {
		return nil, nil
	}
	return claim, err
}

// reclaim applies the policy of a volume whose claim is gone.
func (b *binder) reclaim(ctx context.Context, volume *corev1.PersistentVolume) error {
	if volume.Status.Phase != corev1.VolumeReleased && volume.Status.Phase != corev1.VolumeFailed {
		return b.setPhase(ctx, volume, corev1.VolumeReleased, "")
	}
	switch policy, hostPath := volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.HostPath; {
	case policy == corev1.PersistentVolumeReclaimRecycle:
		return b.fail(ctx, volume, "VolumeFailedRecycle", "No recycler plugin found for the volume!")
	case policy != corev1.PersistentVolumeReclaimDelete || provisioned(volume) || volume.Spec.CSI != nil || volume.DeletionTimestamp != nil:
		return nil // it is retained, or its provisioner's to delete
	case hostPath == nil:
		return b.fail(ctx, volume, "VolumeFailedDelete", fmt.Sprintf("error getting deleter volume plugin for volume %q: no deletable volume plugin matched", volume.Name))
	case !strings.HasPrefix(path.Clean(hostPath.Path), "/tmp/"):
		return b.fail(ctx, volume, "VolumeFailedDelete", "host_path deleter only supports /tmp/.+ but received provided "+hostPath.Path)
	}
	// Upstream removes the path in its controller's own container, so there too the nodes keep their files.
	return b.client.PersistentVolumes().Delete(ctx, volume.Name, *metav1.NewRVDeletionPrecondition(volume.ResourceVersion))
}

func (b *binder) fail(ctx context.Context, volume *corev1.PersistentVolume, reason, message string) error {
	if volume.Status.Phase != corev1.VolumeFailed {
		b.events.Event(volume, corev1.EventTypeWarning, reason, message)
	}
	return b.setPhase(ctx, volume, corev1.VolumeFailed, message)
}

func (b *binder) setPhase(ctx context.Context, volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase, message string) error {
	if volume.Status.Phase == phase {
		return nil
	}
	volume = volume.DeepCopy()
	volume.Status.Phase, volume.Status.Message = phase, message
	_, err := b.client.PersistentVolumes().UpdateStatus(ctx, volume, metav1.UpdateOptions{})
	return err
}
