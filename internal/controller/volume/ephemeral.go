package volume

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/coracle/coracle/internal/controller"
)

// ephemeralClaims makes a claim for each generic ephemeral volume. The pod owns
// it, so the garbage collector removes it.
type ephemeralClaims struct {
	*controller.Loop
	env    controller.Env
	events record.EventRecorder
}

func newEphemeral(env controller.Env) *ephemeralClaims {
	e := &ephemeralClaims{env: env, events: env.Recorder("ephemeral_volume")}
	e.Loop = controller.NewLoop("ephemeral-volume", 2, e.sync)
	pods := podsByClaim(e.Loop, env)
	controller.Watch(e.Loop, env.Informers.Core().V1().Pods().Informer(), func(old, cur *corev1.Pod) {
		if cur != nil && (old == nil || old.UID != cur.UID) && slices.ContainsFunc(cur.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil }) {
			e.Add(controller.KeyOf(cur))
		}
	})
	controller.Watch(e.Loop, env.Informers.Core().V1().PersistentVolumeClaims().Informer(), func(old, cur *corev1.PersistentVolumeClaim) {
		if cur == nil {
			for _, pod := range pods.Get(controller.KeyOf(old).String()) {
				e.Add(controller.KeyOf(pod))
			}
		}
	})
	return e
}

func (e *ephemeralClaims) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	pod, err := e.env.Informers.Core().V1().Pods().Lister().Pods(key.Namespace).Get(key.Name)
	if err != nil || pod.DeletionTimestamp != nil {
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; volume.Ephemeral != nil {
			if err := e.ensure(ctx, pod, volume); err != nil {
				e.events.Eventf(pod, corev1.EventTypeWarning, string(FailedBinding), "ephemeral volume %s: %v", volume.Name, err)
				return time.Time{}, err
			}
		}
	}
	return time.Time{}, nil
}

func (e *ephemeralClaims) ensure(ctx context.Context, pod *corev1.Pod, volume *corev1.Volume) error {
	name, template := ephemeral.VolumeClaimName(pod, volume), volume.Ephemeral.VolumeClaimTemplate
	claims := e.env.Client.CoreV1().PersistentVolumeClaims(pod.Namespace)
	claim, err := claims.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		return ephemeral.VolumeIsForPod(pod, claim)
	}
	if apierrors.IsNotFound(err) {
		_, err = claims.Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Labels: template.Labels, Annotations: template.Annotations,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
			},
			Spec: template.Spec,
		}, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("create PVC %s: %w", name, err)
	}
	return nil
}
