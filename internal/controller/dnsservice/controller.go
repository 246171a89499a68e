// Package dnsservice keeps the kube-dns Service. The nodes answer at its address
// themselves, but programs and guides find the cluster's DNS by this name.
package dnsservice

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller"
)

// New makes the controller. It leaves alone any changes to a Service that exists.
func New(env controller.Env, address netip.Addr) *controller.Loop {
	services, wanted := env.Informers.Core().V1().Services(), service(address)
	lister := services.Lister().Services(wanted.Namespace)
	loop := controller.NewLoop("dns-service", 1, func(ctx context.Context, _ controller.Key) (time.Time, error) {
		if _, err := lister.Get(wanted.Name); err == nil {
			return time.Time{}, nil
		}
		_, err := env.Client.CoreV1().Services(wanted.Namespace).Create(ctx, wanted, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return time.Time{}, fmt.Errorf("create Service %s: %w", controller.KeyOf(wanted), err)
		}
		return time.Time{}, nil
	})
	controller.Watch(loop, services.Informer(), func(old, cur *corev1.Service) {
		if cur == nil && controller.KeyOf(old) == controller.KeyOf(wanted) {
			loop.Add(controller.KeyOf(wanted))
		}
	})
	loop.Add(controller.KeyOf(wanted))
	return loop
}

func service(address netip.Addr) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceSystem,
			Name:      "kube-dns",
			Labels:    map[string]string{"k8s-app": "kube-dns", "kubernetes.io/name": "ClusterDNS"},
		},
		Spec: corev1.ServiceSpec{
			ClusterIP: address.String(),
			Ports: []corev1.ServicePort{
				{Name: "dns", Protocol: corev1.ProtocolUDP, Port: 53},
				{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Port: 53},
			},
		},
	}
}
