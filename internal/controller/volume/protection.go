package volume

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/coracle/coracle/internal/controller"
)

// claimProtection holds a deleted claim while a pod uses it.
const claimProtection = "kubernetes.io/pvc-protection"

type claimProtector struct {
	*controller.Loop
	env  controller.Env
	pods controller.Index[*corev1.Pod]
}

func newClaimProtection(env controller.Env) *claimProtector {
	p := &claimProtector{env: env}
	p.Loop = controller.NewLoop("pvc-protection", 2, p.sync)
	p.pods = podsByClaim(p.Loop, env)
	controller.WatchKeys(p.Loop, env.Informers.Core().V1().PersistentVolumeClaims().Informer())
	controller.Watch(p.Loop, env.Informers.Core().V1().Pods().Informer(), func(old, cur *corev1.Pod) {
		if cur == nil || cur.DeletionTimestamp != nil || old != nil && old.UID != cur.UID {
			addClaims(p.Loop, cmp.Or(old, cur))
		}
	})
	return p
}

func (p *claimProtector) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	claim, err := p.env.Informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(key.Namespace).Get(key.Name)
	if err != nil || claim.DeletionTimestamp == nil || !slices.Contains(claim.Finalizers, claimProtection) ||
		slices.ContainsFunc(p.pods.Get(key.String()), func(pod *corev1.Pod) bool { return Holds(pod, claim) }) {
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	// A pod that the informer has yet to hear of would lose its data.
	core := p.env.Client.CoreV1()
	live, err := core.Pods(key.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil || slices.ContainsFunc(live.Items, func(pod corev1.Pod) bool { return Holds(&pod, claim) }) {
		return time.Time{}, err
	}
	_, err = core.PersistentVolumeClaims(key.Namespace).Update(ctx, controller.WithoutFinalizer(claim.DeepCopy(), claimProtection), metav1.UpdateOptions{})
	return time.Time{}, controller.IgnoreNotFound(err)
}

// Holds says whether a pod keeps a claim of its namespace from being deleted.
// A stopped pod lets go of its ephemeral claims, or each would wait for the other.
func Holds(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	stopped := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.Ephemeral != nil {
			return !stopped && ephemeral.VolumeClaimName(pod, &volume) == claim.Name && metav1.IsControlledBy(claim, pod)
		}
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
	})
}
