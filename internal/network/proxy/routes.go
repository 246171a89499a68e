// Package proxy sends connections for a Service to its endpoints, with nftables.
// It runs on every node, and in the fabric for the control plane and published ports.
package proxy

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// nameLabel hands a Service to another proxy.
const nameLabel = "service.kubernetes.io/service-proxy-name"

// Place is where a proxy runs. With no Node it is outside every node, as a load
// balancer is: it has no node ports, and no endpoint is nearer than another.
type Place struct {
	Node string
	Zone string
	// Address is the node's own, where its node ports are.
	Address netip.Addr
}

// Frontend is an address that clients connect to.
type Frontend struct {
	Protocol corev1.Protocol
	Address  netip.AddrPort
	// FromOutside limits the frontend to clients beyond the node and its pods. They
	// keep their source address, and never reach the same address's other frontend.
	FromOutside bool
}

// Backends is where a frontend's connections go.
type Backends struct {
	// Port names the Service's port, as namespace/name:port.
	Port string
	// Endpoints are sorted. With none, a connection is refused.
	Endpoints []netip.AddrPort
	// Elsewhere means that there are endpoints, but a Local policy rules them all
	// out. Connections then get no answer, so that a load balancer tries another node.
	Elsewhere bool
	// Affinity is how long a client stays with its endpoint.
	Affinity time.Duration
}

func (b Backends) equal(other Backends) bool {
	return b.Port == other.Port && b.Elsewhere == other.Elsewhere &&
		b.Affinity == other.Affinity && slices.Equal(b.Endpoints, other.Endpoints)
}

// Routes decides what one Service asks of the proxy at a place. service may be nil.
func Routes(at Place, service *corev1.Service, endpoints []*discoveryv1.EndpointSlice) map[Frontend]Backends {
	if service == nil {
		return nil
	}
	clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP)
	if _, foreign := service.Labels[nameLabel]; foreign || err != nil || !clusterIP.Is4() {
		return nil
	}
	onNode := at.Node != ""
	internalLocal := onNode && ptr.Deref(service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal
	externalLocal := onNode && service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal

	routes := map[Frontend]Backends{}
	for _, port := range service.Spec.Ports {
		all := candidates(port, endpoints)
		name := service.Namespace + "/" + service.Name + ":" + port.Name
		cluster := Backends{Port: name, Endpoints: usable(nearest(at, all)), Affinity: affinity(service)}
		local := Backends{Port: name, Endpoints: usable(filter(all, at.hosts)), Affinity: cluster.Affinity}
		local.Elsewhere = len(local.Endpoints) == 0 && len(cluster.Endpoints) > 0

		for _, address := range externalAddresses(at, service, port) {
			routes[Frontend{Protocol: port.Protocol, Address: address}] = cluster
			if externalLocal {
				routes[Frontend{Protocol: port.Protocol, Address: address, FromOutside: true}] = local
			}
		}
		internal := Frontend{Protocol: port.Protocol, Address: netip.AddrPortFrom(clusterIP, uint16(port.Port))}
		if routes[internal] = cluster; internalLocal {
			routes[internal] = local
		}
	}
	return routes
}

func affinity(service *corev1.Service) time.Duration {
	if service.Spec.SessionAffinity != corev1.ServiceAffinityClientIP {
		return 0
	}
	seconds := corev1.DefaultClientIPServiceAffinitySeconds
	if config := service.Spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
		seconds = ptr.Deref(config.ClientIP.TimeoutSeconds, seconds)
	}
	return time.Duration(seconds) * time.Second
}

func externalAddresses(at Place, service *corev1.Service, port corev1.ServicePort) []netip.AddrPort {
	var addresses []netip.AddrPort
	if port.NodePort != 0 && at.Node != "" {
		addresses = append(addresses, netip.AddrPortFrom(at.Address, uint16(port.NodePort)))
	}
	ips := slices.Clone(service.Spec.ExternalIPs)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if ptr.Deref(ingress.IPMode, corev1.LoadBalancerIPModeVIP) == corev1.LoadBalancerIPModeVIP {
			ips = append(ips, ingress.IP)
		}
	}
	for _, ip := range ips {
		if addr, err := netip.ParseAddr(ip); err == nil && addr.Is4() && !addr.IsLoopback() {
			addresses = append(addresses, netip.AddrPortFrom(addr, uint16(port.Port)))
		}
	}
	return addresses
}
