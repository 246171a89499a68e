// Package volume binds PersistentVolumeClaims to PersistentVolumes, reclaims
// volumes, protects both while they are in use, and makes the claims of generic
// ephemeral volumes. Package localpath provisions volumes.
package volume

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/scheduler/placement"
)

// New returns the package's controllers.
func New(env controller.Env) []controller.Controller {
	return []controller.Controller{newBinder(env), newClaimProtection(env), newEphemeral(env)}
}

// podsByClaim finds pods by the key of a claim that they mount.
func podsByClaim(loop *controller.Loop, env controller.Env) controller.Index[*corev1.Pod] {
	return controller.NewIndex(loop, env.Informers.Core().V1().Pods().Informer(), "claim", func(pod *corev1.Pod) (keys []string) {
		for _, name := range placement.Claims(pod) {
			keys = append(keys, controller.Key{Namespace: pod.Namespace, Name: name}.String())
		}
		return keys
	})
}

// addClaims queues the claims that a pod mounts.
func addClaims(loop *controller.Loop, pod *corev1.Pod) {
	for _, name := range placement.Claims(pod) {
		loop.Add(controller.Key{Namespace: pod.Namespace, Name: name})
	}
}
