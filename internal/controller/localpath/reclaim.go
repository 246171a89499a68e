package localpath

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/coracle/coracle/internal/controller"
)

// reclaim removes a released volume's directory and then the volume. A finalizer
// holds the volume until then, in case it is deleted before its claim.
func (p *provisioner) reclaim(ctx context.Context, volume *corev1.PersistentVolume) (err error) {
	root := p.disks.roots()[volume.Annotations[volumehelper.AnnDynamicallyProvisioned]]
	deletes := volume.Status.Phase == corev1.VolumeReleased && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != "" &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	leaving := volume.DeletionTimestamp != nil && volume.Status.Phase != corev1.VolumeBound
	if root == "" || !deletes && !leaving {
		return nil
	}
	volumes := p.env.Client.CoreV1().PersistentVolumes()
	if deletes {
		// The informer may not yet show a change of policy that saves the data.
		if live, err := volumes.Get(ctx, volume.Name, metav1.GetOptions{}); err != nil || live.ResourceVersion != volume.ResourceVersion {
			return err
		}
		if err := p.removeDirectory(ctx, volume, root); err != nil {
			p.events.Event(volume, corev1.EventTypeWarning, "VolumeFailedDelete", err.Error())
			return err
		}
	}
	if !leaving {
		return volumes.Delete(ctx, volume.Name, *metav1.NewPreconditionDeleteOptions(string(volume.UID)))
	}
	if slices.Contains(volume.Finalizers, volumehelper.PVDeletionProtectionFinalizer) {
		_, err = volumes.Update(ctx, controller.WithoutFinalizer(volume.DeepCopy(), volumehelper.PVDeletionProtectionFinalizer), metav1.UpdateOptions{})
	}
	return err
}

// removeDirectory refuses any path but the one that this volume would have been
// given, since anyone may write a volume that claims to be ours.
func (p *provisioner) removeDirectory(ctx context.Context, volume *corev1.PersistentVolume, root string) error {
	if source := volume.Spec.HostPath; source != nil {
		if parent, name := path.Split(source.Path); parent == root+"/" && strings.HasPrefix(name, volume.Name+"_") {
			return p.disks.Remove(ctx, volume.Annotations[nodeAnnotation], source.Path)
		}
	}
	return fmt.Errorf("volume %s is not a directory that was provisioned in %s; set its reclaim policy to Retain, and delete it by hand", volume.Name, root)
}
