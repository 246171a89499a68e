package bootstrap

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/internal/api/authz"
)

// FrontProxyUser is the name in the certificate that aggregated API servers are called with.
const FrontProxyUser = "front-proxy-client"

const serviceName = "kubernetes"

func systemNamespaces() []string {
	return []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}
}

func (s *System) namespaces() (steps []step) {
	for _, name := range systemNamespaces() {
		steps = append(steps, ensure(s.client.CoreV1().Namespaces(), s.informers.Core().V1().Namespaces().Lister().Get,
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil))
	}
	return steps
}

func (s *System) priorityClasses() []step {
	class := func(name string, value int32, description string) step {
		return ensure(s.client.SchedulingV1().PriorityClasses(), s.informers.Scheduling().V1().PriorityClasses().Lister().Get,
			&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, Description: description}, nil)
	}
	return []step{
		class("system-cluster-critical", 2000000000, "For pods that the cluster needs, on whichever node."),
		class("system-node-critical", 2000001000, "For pods that their own node needs."),
	}
}

func (s *System) serviceRange() []step {
	client := s.client.NetworkingV1().ServiceCIDRs()
	return []step{func(ctx context.Context) error {
		wanted := &networkingv1.ServiceCIDR{
			ObjectMeta: metav1.ObjectMeta{Name: serviceName},
			Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{s.config.Services.Masked().String()}},
		}
		return ensure(client, uncached(ctx, client.Get), wanted, nil)(ctx)
	}}
}

// apiService is how pods find the API server.
func (s *System) apiService() []step {
	const namespace, portName = metav1.NamespaceDefault, "https"
	meta := func(labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: serviceName, Labels: labels}
	}
	ip, port := s.config.Address.Addr().String(), int32(s.config.Address.Port())
	service := &corev1.Service{
		ObjectMeta: meta(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
		Spec: corev1.ServiceSpec{
			ClusterIP: s.config.Services.Masked().Addr().Next().String(),
			Ports:     []corev1.ServicePort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(port)}},
		},
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  meta(map[string]string{discoveryv1.LabelServiceName: serviceName}),
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{ip}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new(portName), Protocol: new(corev1.ProtocolTCP), Port: &port}},
	}
	endpoints := &legacyEndpoints{
		ObjectMeta: meta(map[string]string{discoveryv1.LabelSkipMirror: "true"}),
		Subsets: []legacySubset{{
			Addresses: []corev1.EndpointAddress{{IP: ip}},
			Ports:     []corev1.EndpointPort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: port}},
		}},
	}
	core := s.informers.Core().V1()
	return []step{
		ensure(s.client.CoreV1().Services(namespace), core.Services().Lister().Services(namespace).Get, service,
			func(stored *corev1.Service) {
				stored.Spec.Ports, stored.Spec.Type = service.Spec.Ports, corev1.ServiceTypeClusterIP
			}),
		ensure(s.client.DiscoveryV1().EndpointSlices(namespace), s.informers.Discovery().V1().EndpointSlices().Lister().EndpointSlices(namespace).Get, slice,
			func(stored *discoveryv1.EndpointSlice) { stored.Endpoints, stored.Ports = slice.Endpoints, slice.Ports }),
		ensure(s.client.CoreV1().Endpoints(namespace), core.Endpoints().Lister().Endpoints(namespace).Get, endpoints,
			func(stored *legacyEndpoints) { stored.Subsets = endpoints.Subsets }),
	}
}

//nolint:staticcheck // Endpoints are deprecated, but clients still read this one.
type (
	legacyEndpoints = corev1.Endpoints
	legacySubset    = corev1.EndpointSubset
)

// extensionAuthentication tells aggregated API servers whom to trust, and lets them be allowed to read it.
func (s *System) extensionAuthentication() []step {
	const name = "extension-apiserver-authentication"
	list := func(item string) string { return "[" + strconv.Quote(item) + "]" }
	wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{
		"client-ca-file":                     string(s.config.Secrets.Cluster.PEM.Cert),
		"requestheader-client-ca-file":       string(s.config.Secrets.FrontProxy.PEM.Cert),
		"requestheader-allowed-names":        list(FrontProxyUser),
		"requestheader-username-headers":     list("X-Remote-User"),
		"requestheader-uid-headers":          list("X-Remote-Uid"),
		"requestheader-group-headers":        list("X-Remote-Group"),
		"requestheader-extra-headers-prefix": list("X-Remote-Extra-"),
	}}
	client := s.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	reader := &rbacv1.Role{ObjectMeta: defaultsMeta(name + "-reader"), Rules: []rbacv1.PolicyRule{authz.Rule(read, "", "configmaps", name)}}
	return []step{
		func(ctx context.Context) error {
			return ensure(client, uncached(ctx, client.Get), wanted, func(stored *corev1.ConfigMap) { stored.Data = wanted.Data })(ctx)
		},
		ensure(s.client.RbacV1().Roles(metav1.NamespaceSystem), s.informers.Rbac().V1().Roles().Lister().Roles(metav1.NamespaceSystem).Get, reader, nil),
	}
}
