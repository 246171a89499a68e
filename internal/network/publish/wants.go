// Package publish is the way in. It listens on the user's machine for each node
// port, load balancer and port mapping, and carries connections into the fabric.
package publish

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Mapping publishes a node's port, as kind's extraPortMappings do.
type Mapping struct {
	Node     string
	Protocol corev1.Protocol
	// Listen with port 0 takes any free port.
	Listen netip.AddrPort
	To     netip.AddrPort
}

// covers reports whether the mapping already makes a node port answer on loopback.
func (m Mapping) covers(w want) bool {
	return m.Protocol == w.protocol && m.Listen.Port() == w.listen.Port() && m.To.Port() == w.listen.Port() &&
		(m.Listen.Addr() == w.listen.Addr() || m.Listen.Addr().IsUnspecified())
}

// want is a port to publish. When any field changes, it is published anew.
type want struct {
	kind     Kind
	target   string
	protocol corev1.Protocol
	scheme   string
	listen   netip.AddrPort
	to       netip.AddrPort
	// sources are the ranges that clients must be in, with commas between. Empty allows all.
	sources string
	// mapped means that a Mapping's listener serves it.
	mapped bool
}

func (w want) allows(client netip.Addr) bool {
	for source := range strings.SplitSeq(w.sources, ",") {
		if in, err := netip.ParsePrefix(strings.TrimSpace(source)); err == nil && in.Contains(client.Unmap()) {
			return true
		}
	}
	return w.sources == ""
}

func mappingWants(mappings []Mapping) []want {
	var wants []want
	for _, m := range mappings {
		port := corev1.ServicePort{Protocol: m.Protocol, Port: int32(m.To.Port())}
		wants = append(wants, want{kind: PortMapping, target: m.Node, protocol: m.Protocol, scheme: scheme(port), listen: m.Listen, to: m.To})
	}
	return wants
}

// serviceWants lists a Service's ports. service may be nil.
func serviceWants(service *corev1.Service, mappings []Mapping) []want {
	if service == nil {
		return nil
	}
	clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil {
		return nil
	}
	var wants []want
	for _, port := range service.Spec.Ports {
		common := want{
			target: service.Namespace + "/" + service.Name, protocol: port.Protocol, scheme: scheme(port),
			to: netip.AddrPortFrom(clusterIP, uint16(port.Port)),
		}
		if port.NodePort != 0 {
			w := common
			w.kind, w.listen = NodePort, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port.NodePort))
			w.mapped = slices.ContainsFunc(mappings, func(m Mapping) bool { return m.covers(w) })
			wants = append(wants, w)
		}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			// Any other address is another controller's, and no reason to listen beyond loopback.
			if addr, err := netip.ParseAddr(ingress.IP); err == nil && addr.IsLoopback() && service.Spec.Type == corev1.ServiceTypeLoadBalancer {
				w := common
				w.kind, w.listen, w.sources = LoadBalancer, netip.AddrPortFrom(addr, uint16(port.Port)), sourceRanges(service)
				wants = append(wants, w)
			}
		}
	}
	return wants
}

func sourceRanges(service *corev1.Service) string {
	if ranges := service.Spec.LoadBalancerSourceRanges; len(ranges) > 0 {
		return strings.Join(ranges, ",")
	}
	return strings.TrimSpace(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey])
}

// scheme guesses what a port speaks. Most of the ports that people open speak HTTP.
func scheme(port corev1.ServicePort) string {
	app := strings.ToLower(ptr.Deref(port.AppProtocol, ""))
	switch {
	case port.Protocol != corev1.ProtocolTCP:
		return strings.ToLower(string(port.Protocol))
	case app == "https" || app == "kubernetes.io/wss":
		return "https"
	case app == "http" || app == "kubernetes.io/h2c" || app == "kubernetes.io/ws":
		return "http"
	case app != "":
		return "tcp"
	case strings.HasPrefix(port.Name, "https") || port.Port == 443 || port.Port == 8443:
		return "https"
	}
	return "http"
}
