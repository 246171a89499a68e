package volume

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/record"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/coracle/coracle/internal/controller"
)

// binder keeps claims and volumes pointing at each other. A binding takes four
// writes, of which the first, the volume's claimRef, decides it; so whichever
// write a crash or a conflict interrupts, the next look carries on from there.
type binder struct {
	// A key with a namespace is a claim's, and one without is a volume's.
	*controller.Loop
	client  typedcore.CoreV1Interface
	events  record.EventRecorder
	claims  corelisters.PersistentVolumeClaimLister
	volumes corelisters.PersistentVolumeLister
	classes storagelisters.StorageClassLister
	pods    controller.Index[*corev1.Pod]
	// offered and wanting pair volumes with claims: see offers and wants.
	offered controller.Index[*corev1.PersistentVolume]
	wanting controller.Index[*corev1.PersistentVolumeClaim]
}

// A volume may go to a claim only if they share one of these values.
func ofClass(name string) string      { return "class " + name }
func ofVolume(name string) string     { return "volume " + name }
func ofClaim(k controller.Key) string { return "claim " + k.String() }

const anyUnbound = "unbound"

func offers(volume *corev1.PersistentVolume) []string {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return []string{ofVolume(volume.Name), ofClaim(controller.Key{Namespace: ref.Namespace, Name: ref.Name})}
	}
	return []string{ofVolume(volume.Name), ofClass(volumehelper.GetPersistentVolumeClass(volume))}
}

func wants(claim *corev1.PersistentVolumeClaim) []string {
	if claim.Spec.VolumeName != "" {
		return []string{ofClaim(controller.KeyOf(claim)), ofVolume(claim.Spec.VolumeName)}
	}
	return []string{ofClaim(controller.KeyOf(claim)), ofClass(volumehelper.GetPersistentVolumeClaimClass(claim)), anyUnbound}
}

func newBinder(env controller.Env) *binder {
	core, classes := env.Informers.Core().V1(), env.Informers.Storage().V1().StorageClasses()
	claims, volumes := core.PersistentVolumeClaims(), core.PersistentVolumes()
	b := &binder{
		client: env.Client.CoreV1(), events: env.Recorder("persistentvolume-controller"),
		claims: claims.Lister(), volumes: volumes.Lister(), classes: classes.Lister(),
	}
	b.Loop = controller.NewLoop("persistent-volume", 4, b.sync)
	b.pods = podsByClaim(b.Loop, env)
	b.offered = controller.NewIndex(b.Loop, volumes.Informer(), "offers", offers)
	b.wanting = controller.NewIndex(b.Loop, claims.Informer(), "wants", wants)
	controller.Watch(b.Loop, claims.Informer(), func(old, cur *corev1.PersistentVolumeClaim) {
		key := controller.KeyOf(cmp.Or(cur, old))
		b.Add(key)
		for _, volume := range b.offered.Get(ofClaim(key)) {
			b.Add(controller.KeyOf(volume))
		}
	})
	controller.Watch(b.Loop, volumes.Informer(), func(old, cur *corev1.PersistentVolume) {
		b.Add(controller.KeyOf(cmp.Or(cur, old)))
		b.addWanting(offers(cmp.Or(cur, old))...)
	})
	controller.Watch(b.Loop, classes.Informer(), func(_, _ *storagev1.StorageClass) { b.addWanting(anyUnbound) })
	return b
}

func (b *binder) addWanting(values ...string) {
	for _, value := range values {
		for _, claim := range b.wanting.Get(value) {
			b.Add(controller.KeyOf(claim))
		}
	}
}

func (b *binder) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	if key.Namespace == "" {
		return time.Time{}, controller.IgnoreNotFound(b.syncVolume(ctx, key.Name))
	}
	return time.Time{}, controller.IgnoreNotFound(b.syncClaim(ctx, key))
}

func (b *binder) syncClaim(ctx context.Context, key controller.Key) error {
	claim, err := b.claims.PersistentVolumeClaims(key.Namespace).Get(key.Name)
	if err != nil {
		return err
	}
	around := Surroundings{Pods: b.pods.Get(key.String())}
	if around.Classes, err = b.classes.List(labels.Everything()); err != nil {
		return err
	}
	for _, value := range wants(claim) {
		around.Volumes = append(around.Volumes, b.offered.Get(value)...)
	}
	plan, next := PlanClaim(claim, around), claim.DeepCopy()
	switch plan.Reason {
	case Binds:
		return b.bind(ctx, claim, plan.Volume)
	case ClaimLost, ClaimMisbound:
		return b.lose(ctx, claim, plan)
	case GetsDefaultClass:
		next.Spec.StorageClassName = &plan.Class.Name
	case ExternalProvisioning:
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, volumehelper.AnnStorageProvisioner, plan.Class.Provisioner)
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, volumehelper.AnnBetaStorageProvisioner, plan.Class.Provisioner)
	}
	if !equality.Semantic.DeepEqual(next, claim) {
		// The update brings the claim back here.
		_, err = b.client.PersistentVolumeClaims(claim.Namespace).Update(ctx, next, metav1.UpdateOptions{})
		return err
	}
	b.announce(claim, plan)
	return nil
}

func (b *binder) announce(claim *corev1.PersistentVolumeClaim, plan ClaimPlan) {
	switch {
	case plan.Warning:
		b.events.Event(claim, corev1.EventTypeWarning, string(plan.Reason), plan.Message)
	case plan.Message != "":
		b.events.Event(claim, corev1.EventTypeNormal, string(plan.Reason), plan.Message)
	}
}

func (b *binder) bind(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) error {
	volume, changed, err := volumehelper.GetBindVolumeToClaim(volume, claim)
	if changed {
		volume, err = b.client.PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	if err := b.setPhase(ctx, volume, corev1.VolumeBound, ""); err != nil {
		return err
	}
	claims, next := b.client.PersistentVolumeClaims(claim.Namespace), claim.DeepCopy()
	if !metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted) {
		if claim.Spec.VolumeName == "" {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, volumehelper.AnnBoundByController, "yes")
		}
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
		next.Spec.VolumeName = volume.Name
		if next, err = claims.Update(ctx, next, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if next.Status.Phase == corev1.ClaimBound && slices.Equal(next.Status.AccessModes, volume.Spec.AccessModes) {
		return nil
	}
	// Once a claim is bound, its capacity belongs to whoever resizes it.
	if next.Status.Phase != corev1.ClaimBound {
		next.Status.Capacity, next.Status.CurrentVolumeAttributesClassName = volume.Spec.Capacity, volume.Spec.VolumeAttributesClassName
	}
	next.Status.Phase, next.Status.AccessModes = corev1.ClaimBound, volume.Spec.AccessModes
	_, err = claims.UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return err
}

// lose marks a claim Lost, unless it only seems so because the volumes' informer is behind the claims'.
func (b *binder) lose(ctx context.Context, claim *corev1.PersistentVolumeClaim, plan ClaimPlan) error {
	if claim.Status.Phase == corev1.ClaimLost {
		return nil
	}
	if name := claim.Spec.VolumeName; name != "" {
		volume, err := b.client.PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
		if !apierrors.IsNotFound(err) && (err != nil || planBound(claim, volume).Reason != plan.Reason) {
			return err
		}
	}
	claim = claim.DeepCopy()
	claim.Status.Phase, claim.Status.AccessModes, claim.Status.Capacity = corev1.ClaimLost, nil, nil
	if _, err := b.client.PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err != nil {
		return err
	}
	b.announce(claim, plan)
	return nil
}
