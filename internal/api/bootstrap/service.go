package bootstrap

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

//nolint:staticcheck // Endpoints are deprecated, but clients still read this one.
type (
	legacyEndpoints = corev1.Endpoints
	legacySubset    = corev1.EndpointSubset
)

// apiService is how pods find the API servers. Each server writes the same list.
func (s *System) apiService() []step {
	return []step{func(ctx context.Context) (err error) {
		servers := []netip.AddrPort{s.config.Address}
		if s.config.Endpoints != nil {
			if servers, err = s.config.Endpoints(ctx); err != nil {
				return err
			}
		}
		return run(ctx, s.serviceFor(servers))
	}}
}

// serviceFor leaves the target port of a Service without servers alone, since servers on loopback need not agree on one.
func (s *System) serviceFor(servers []netip.AddrPort) []step {
	const namespace, portName = metav1.NamespaceDefault, "https"
	meta := func(labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: serviceName, Labels: labels}
	}
	slice := &discoveryv1.EndpointSlice{ObjectMeta: meta(map[string]string{discoveryv1.LabelServiceName: serviceName}), AddressType: discoveryv1.AddressTypeIPv4}
	endpoints := &legacyEndpoints{ObjectMeta: meta(map[string]string{discoveryv1.LabelSkipMirror: "true"})}
	port := int32(s.config.Address.Port())
	if len(servers) > 0 {
		port = int32(servers[0].Port())
		slice.Ports = []discoveryv1.EndpointPort{{Name: new(portName), Protocol: new(corev1.ProtocolTCP), Port: &port}}
		endpoints.Subsets = []legacySubset{{Ports: []corev1.EndpointPort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: port}}}}
	}
	for _, server := range servers {
		if ip := server.Addr().String(); int32(server.Port()) == port {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{ip}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
			endpoints.Subsets[0].Addresses = append(endpoints.Subsets[0].Addresses, corev1.EndpointAddress{IP: ip})
		}
	}
	service := &corev1.Service{
		ObjectMeta: meta(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
		Spec: corev1.ServiceSpec{
			ClusterIP: s.config.Services.Masked().Addr().Next().String(),
			Ports:     []corev1.ServicePort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(port)}},
		},
	}
	core := s.informers.Core().V1()
	return []step{
		ensure(s.client.CoreV1().Services(namespace), core.Services().Lister().Services(namespace).Get, service,
			func(stored *corev1.Service) {
				if len(servers) > 0 {
					stored.Spec.Ports, stored.Spec.Type = service.Spec.Ports, corev1.ServiceTypeClusterIP
				}
			}),
		ensure(s.client.DiscoveryV1().EndpointSlices(namespace), s.informers.Discovery().V1().EndpointSlices().Lister().EndpointSlices(namespace).Get, slice,
			func(stored *discoveryv1.EndpointSlice) { stored.Endpoints, stored.Ports = slice.Endpoints, slice.Ports }),
		ensure(s.client.CoreV1().Endpoints(namespace), core.Endpoints().Lister().Endpoints(namespace).Get, endpoints,
			func(stored *legacyEndpoints) { stored.Subsets = endpoints.Subsets }),
	}
}
