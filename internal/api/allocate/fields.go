package allocate

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func needsClusterIP(s *corev1.Service) bool { return s.Spec.Type != corev1.ServiceTypeExternalName }

func needsNodePorts(s *corev1.Service) bool {
	return s.Spec.Type == corev1.ServiceTypeNodePort || s.Spec.Type == corev1.ServiceTypeLoadBalancer
}

func needsHealthCheck(s *corev1.Service) bool {
	return s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// keepAllocated lets a manifest that names no address or node port be applied again.
func keepAllocated(service, old *corev1.Service) {
	spec := &service.Spec
	if needsClusterIP(service) && needsClusterIP(old) {
		if spec.ClusterIP == "" {
			spec.ClusterIP = old.Spec.ClusterIP
		}
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = old.Spec.ClusterIPs
		}
	}
	if needsNodePorts(service) && needsNodePorts(old) && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
		keepNodePorts(spec.Ports, old.Spec.Ports)
	}
	if needsHealthCheck(service) && needsHealthCheck(old) && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = old.Spec.HealthCheckNodePort
	}
}

// keepNodePorts matches ports by name, unless the node port has been moved to another.
func keepNodePorts(ports, old []corev1.ServicePort) {
	asked := slices.Clone(ports)
	for _, was := range old {
		i := slices.IndexFunc(ports, func(p corev1.ServicePort) bool { return p.Name == was.Name })
		moved := slices.ContainsFunc(asked, func(p corev1.ServicePort) bool { return p.NodePort == was.NodePort })
		if i >= 0 && ports[i].NodePort == 0 && !moved {
			ports[i].NodePort = was.NodePort
		}
	}
}

// syncClusterIPs carries a client's change of clusterIP over to clusterIPs, which it may not know.
func syncClusterIPs(service, old *corev1.Service) {
	spec := &service.Spec
	changed := old != nil && spec.ClusterIP != old.Spec.ClusterIP && slices.Equal(spec.ClusterIPs, old.Spec.ClusterIPs)
	switch {
	case changed && spec.ClusterIP == "":
		spec.ClusterIPs = nil
	case changed || spec.ClusterIP != "" && len(spec.ClusterIPs) == 0:
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
}

// setFamilies fills in ipFamilies and ipFamilyPolicy as a cluster with IPv4
// alone does. A headless Service without a selector may have any family.
func setFamilies(service, old *corev1.Service) error {
	spec := &service.Spec
	if !needsClusterIP(service) {
		return nil
	}
	anyFamily := spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
	switch {
	case spec.IPFamilyPolicy != nil:
	case old != nil && old.Spec.IPFamilyPolicy != nil:
		spec.IPFamilyPolicy = old.Spec.IPFamilyPolicy
	case anyFamily:
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	default:
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
	}
	single := *spec.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack
	if single && old != nil && len(spec.IPFamilies) > 1 && slices.Equal(spec.IPFamilies, old.Spec.IPFamilies) {
		spec.IPFamilies = spec.IPFamilies[:1]
	}
	if errs := checkFamilies(spec, single, anyFamily); len(errs) > 0 {
		return invalid(service, errs...)
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	if anyFamily && !single && len(spec.IPFamilies) == 1 {
		other := corev1.IPv6Protocol
		if spec.IPFamilies[0] == other {
			other = corev1.IPv4Protocol
		}
		spec.IPFamilies = append(spec.IPFamilies, other)
	}
	return nil
}

func checkFamilies(spec *corev1.ServiceSpec, single, anyFamily bool) (errs field.ErrorList) {
	path := field.NewPath("spec")
	refusePolicy := func(why string) {
		errs = append(errs, field.Invalid(path.Child("ipFamilyPolicy"), *spec.IPFamilyPolicy, why))
	}
	if single && len(spec.ClusterIPs) == 2 {
		refusePolicy("must be 'RequireDualStack' or 'PreferDualStack' when multiple cluster IPs are specified")
	}
	if single && len(spec.IPFamilies) == 2 && spec.IPFamilies[0] != spec.IPFamilies[1] {
		refusePolicy("must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified")
	}
	for i, text := range spec.ClusterIPs {
		if ip, err := netip.ParseAddr(text); err == nil && ip.Is6() && i >= len(spec.IPFamilies) {
			errs = append(errs, field.Invalid(path.Child("clusterIPs").Index(i), spec.ClusterIPs,
				fmt.Sprintf("%s is not configured on this cluster", corev1.IPv6Protocol)))
		}
	}
	if len(errs) > 0 || anyFamily {
		return errs
	}
	if *spec.IPFamilyPolicy == corev1.IPFamilyPolicyRequireDualStack {
		refusePolicy("this cluster is not configured for dual-stack services")
	}
	if i := slices.Index(spec.IPFamilies, corev1.IPv6Protocol); i >= 0 {
		errs = append(errs, field.Invalid(path.Child("ipFamilies").Index(i), corev1.IPv6Protocol, "not configured on this cluster"))
	}
	return errs
}
