package loadbalancer

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/controller"
)

// NewAbsent is for a cluster of real machines, where Coracle has no addresses to give. It tells each Service that waits for one.
func NewAbsent(env controller.Env) *controller.Loop {
	services, events := env.Informers.Core().V1().Services(), env.Recorder("service-controller")
	loop := controller.NewLoop("load-balancer", 1, func(_ context.Context, key controller.Key) (time.Time, error) {
		if service, err := services.Lister().Services(key.Namespace).Get(key.Name); err == nil && ours(service) {
			events.Event(service, corev1.EventTypeWarning, "SyncLoadBalancerFailed",
				"A cluster of joined machines has no built-in load balancer; use this Service's node ports, or install one")
		}
		return time.Time{}, nil
	})
	controller.WatchKeys(loop, services.Informer())
	return loop
}
