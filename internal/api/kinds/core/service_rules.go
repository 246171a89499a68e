package core

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func isHeadless(s *corev1.Service) bool {
	return slices.Equal(s.Spec.ClusterIPs, []string{corev1.ClusterIPNone})
}

func validateService(root check.At, s *corev1.Service) {
	mode, hints := s.Annotations[corev1.AnnotationTopologyMode], s.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	if metav1.HasAnnotation(s.ObjectMeta, corev1.AnnotationTopologyMode) &&
		metav1.HasAnnotation(s.ObjectMeta, corev1.DeprecatedAnnotationTopologyAwareHints) && mode != hints {
		root.Child("metadata", "annotations").Key(corev1.AnnotationTopologyMode).
			Invalidf(mode, "must match annotations[%s] when both are specified", corev1.DeprecatedAnnotationTopologyAwareHints)
	}
	at, spec := root.Child("spec"), &s.Spec
	check.OneOf(at.Child("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	switch {
	case !hasClusterIP(s):
		validateExternalName(at, spec)
	case !at.Passes(func() { validateClusterIPs(at, s) }):
		return // upstream stops here, before it allocates
	case isHeadless(s) && hasNodePorts(s):
		at.Child("clusterIPs").Index(0).Invalidf(corev1.ClusterIPNone, "may not be set to 'None' for %s services", spec.Type)
	}
	validateServicePorts(at.Child("ports"), s)
	at.Child("selector").Labels(spec.Selector)
	check.OneOf(at.Child("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		if seconds := *spec.SessionAffinityConfig.ClientIP.TimeoutSeconds; seconds <= 0 || seconds > 86400 {
			at.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds").Invalid(seconds, "must be greater than 0 and less than 86400")
		}
	}
	for i, ip := range spec.ExternalIPs {
		at.Child("externalIPs").Index(i).EndpointIP(ip)
	}
	validateLoadBalancerFields(root, s)
	validateTrafficPolicies(at, s)
}

func validateExternalName(at check.At, spec *corev1.ServiceSpec) {
	at.ForbidSet(spec, "may not be set for ExternalName services", "clusterIPs", "ipFamilies", "ipFamilyPolicy")
	at.Child("externalName").Needs(strings.TrimSuffix(spec.ExternalName, "."), check.Subdomain)
}

func validateClusterIPs(at check.At, s *corev1.Service) {
	spec, list := &s.Spec, at.Child("clusterIPs")
	switch {
	case spec.ClusterIP == "" && len(spec.ClusterIPs) > 0:
		list.Invalid(spec.ClusterIPs, "must be empty when `clusterIP` is not specified")
	case spec.ClusterIP != "" && len(spec.ClusterIPs) == 0:
		list.Required("")
	case spec.ClusterIP != "" && spec.ClusterIPs[0] != spec.ClusterIP:
		list.Invalid(spec.ClusterIPs, "first value must match `clusterIP`")
	}
	families := check.Seen[corev1.IPFamily]{}
	for i, family := range spec.IPFamilies {
		check.OneOf(at.Child("ipFamilies").Index(i), family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		families.Unique(at.Child("ipFamilies").Index(i), family)
	}
	check.OptionalOneOf(at.Child("ipFamilyPolicy"), spec.IPFamilyPolicy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	if len(spec.ClusterIPs) > 0 && spec.ClusterIPs[0] == corev1.ClusterIPNone {
		if len(spec.ClusterIPs) > 1 {
			list.Invalid(spec.ClusterIPs, "'None' must be the first and only value")
		}
		return
	}
	if !list.Passes(func() { validateAddressPair(list, spec.ClusterIPs) }) {
		return
	}
	for i, ip := range spec.ClusterIPs[:min(len(spec.ClusterIPs), len(spec.IPFamilies))] {
		if family, is := spec.IPFamilies[i], "IPv"+netutils.IPFamilyOfString(ip); strings.HasPrefix(string(family), "IPv") && string(family) != string(is) {
			list.Index(i).Invalidf(ip, "expected an %s value as indicated by `ipFamilies[%d]`", family, i)
		}
	}
}

func validateServicePorts(list check.At, s *corev1.Service) {
	if hasClusterIP(s) && !isHeadless(s) {
		list.NotEmpty(len(s.Spec.Ports), "")
	}
	names, ports, onNodes := check.Seen[string]{}, check.Seen[corev1.ServicePort]{}, check.Seen[corev1.ServicePort]{}
	for i, port := range s.Spec.Ports {
		at := list.Index(i)
		if port.Name != "" || len(s.Spec.Ports) > 1 && at.Child("name").Present(port.Name) {
			at.Child("name").Is(port.Name, check.Label)
			names.Unique(at.Child("name"), port.Name)
		}
		at.Child("port").Port(port.Port)
		podspec.ValidateProtocol(at.Child("protocol"), port.Protocol)
		at.Child("targetPort").PortOrName(port.TargetPort)
		at.Child("appProtocol").IfSet(port.AppProtocol, check.Qualified)
		ports.Unique(at, corev1.ServicePort{Protocol: port.Protocol, Port: port.Port})
		if port.NodePort == 0 {
			continue
		}
		if s.Spec.Type == corev1.ServiceTypeClusterIP {
			at.Child("nodePort").Forbidden("may not be used when `type` is 'ClusterIP'")
		}
		if onNodes.Again(corev1.ServicePort{Protocol: port.Protocol, NodePort: port.NodePort}) {
			at.Child("nodePort").Duplicate(port.NodePort)
		}
	}
}

func validateLoadBalancerFields(root check.At, s *corev1.Service) {
	const onlyLoadBalancer = "may only be used when `type` is 'LoadBalancer'"
	at, ranges := root.Child("spec", "LoadBalancerSourceRanges"), s.Spec.LoadBalancerSourceRanges
	annotation, annotated := s.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]
	if len(ranges) == 0 {
		at = root.Child("metadata", "annotations").Key(corev1.AnnotationLoadBalancerSourceRangesKey)
	}
	if (len(ranges) > 0 || annotated) && !isLoadBalancer(s) {
		at.Forbidden(onlyLoadBalancer)
	}
	for i, cidr := range ranges {
		at.Index(i).CIDR(strings.TrimSpace(cidr))
	}
	if len(ranges) == 0 && strings.TrimSpace(annotation) != "" {
		for cidr := range strings.SplitSeq(annotation, ",") {
			at.CIDR(strings.TrimSpace(cidr))
		}
	}
	if isLoadBalancer(s) {
		root.Child("spec", "loadBalancerClass").IfSet(s.Spec.LoadBalancerClass, check.Qualified)
	} else {
		root.Child("spec").ForbidSet(&s.Spec, onlyLoadBalancer, "allocateLoadBalancerNodePorts", "loadBalancerClass")
	}
}

func validateTrafficPolicies(at check.At, s *corev1.Service) {
	spec := &s.Spec
	if external := at.Child("externalTrafficPolicy"); reachedFromOutside(s) {
		check.OneOf(external, spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else if spec.ExternalTrafficPolicy != "" {
		external.Invalid(spec.ExternalTrafficPolicy, "may only be set for externally-accessible services")
	}
	switch health := at.Child("healthCheckNodePort"); {
	case spec.HealthCheckNodePort == 0:
	case hasHealthCheck(s):
		health.Port(spec.HealthCheckNodePort)
	default:
		health.Invalid(spec.HealthCheckNodePort, "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")
	}
	check.OptionalOneOf(at.Child("internalTrafficPolicy"), spec.InternalTrafficPolicy,
		corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	check.OptionalOneOf(at.Child("trafficDistribution"), spec.TrafficDistribution, "PreferClose", "PreferSameZone", "PreferSameNode")
}

func validateServiceUpdate(at check.At, s, old *corev1.Service) {
	const once = "may not change once set"
	at = at.Child("spec")
	spec, was := &s.Spec, &old.Spec
	if hasClusterIP(s) && hasClusterIP(old) {
		for i := range min(len(spec.ClusterIPs), len(was.ClusterIPs)) {
			if spec.ClusterIPs[i] != was.ClusterIPs[i] {
				at.Child("clusterIPs").Index(i).Invalid(spec.ClusterIPs, once)
			}
		}
		for i := range min(len(spec.IPFamilies), len(was.IPFamilies)) {
			if spec.IPFamilies[i] != was.IPFamilies[i] && !isHeadless(s) && !isHeadless(old) {
				at.Child("ipFamilies").Index(i).Invalid(spec.IPFamilies, once)
			}
		}
	}
	if isLoadBalancer(s) && isLoadBalancer(old) && !check.Same(spec.LoadBalancerClass, was.LoadBalancerClass) {
		at.Child("loadBalancerClass").Invalid(spec.LoadBalancerClass, once)
	}
	if hasHealthCheck(s) && hasHealthCheck(old) {
		at.Child("healthCheckNodePort").Frozen(spec.HealthCheckNodePort, was.HealthCheckNodePort, "field is immutable")
	}
}

func validateServiceStatus(at check.At, s, _ *corev1.Service) {
	at, ingresses := at.Child("status", "loadBalancer", "ingress"), s.Status.LoadBalancer.Ingress
	if len(ingresses) > 0 && !isLoadBalancer(s) {
		at.Forbidden("may only be used when `spec.type` is 'LoadBalancer'")
		return
	}
	for i, ingress := range ingresses {
		at.Index(i).Ingress(ingress.IP, ingress.Hostname)
		if mode := at.Index(i).Child("ipMode"); ingress.IP != "" {
			check.OptionalOneOf(mode, ingress.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		} else if ingress.IPMode != nil {
			mode.Forbidden("may not be specified when `ip` is not set")
		}
	}
}

func serviceWarnings(s *corev1.Service) []string {
	spec := &s.Spec
	warnings := check.Complaints(
		check.If(metav1.HasAnnotation(s.ObjectMeta, corev1.DeprecatedAnnotationTopologyAwareHints),
			"annotation "+corev1.DeprecatedAnnotationTopologyAwareHints+" is deprecated, please use "+corev1.AnnotationTopologyMode+" instead"),
		check.If(isHeadless(s) && spec.LoadBalancerIP != "", "spec.loadBalancerIP is ignored for headless services"),
		check.If(isHeadless(s) && len(spec.ExternalIPs) > 0, "spec.externalIPs is ignored for headless services"),
		check.If(isHeadless(s) && spec.SessionAffinity != corev1.ServiceAffinityNone, "spec.SessionAffinity is ignored for headless services"),
		check.If(!hasClusterIP(s) && len(spec.ExternalIPs) > 0, `spec.externalIPs is ignored when spec.type is "ExternalName"`),
		check.If(hasClusterIP(s) && spec.ExternalName != "", `spec.externalName is ignored when spec.type is not "ExternalName"`),
	)
	for i, ip := range spec.ExternalIPs {
		warnings = append(warnings, validation.GetWarningsForIP(field.NewPath("spec", "externalIPs").Index(i), ip)...)
	}
	for i, cidr := range spec.LoadBalancerSourceRanges {
		warnings = append(warnings, validation.GetWarningsForCIDR(field.NewPath("spec", "loadBalancerSourceRanges").Index(i), cidr)...)
	}
	return warnings
}
