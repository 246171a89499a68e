package core

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func services() kind.Kind {
	return &kind.Of[*corev1.Service]{
		Version:        corev1.SchemeGroupVersion,
		Resource:       "services",
		ShortNames:     []string{"svc"},
		Categories:     []string{"all"},
		Default:        defaultService,
		PrepareUpdate:  dropFieldsOfOldType,
		Name:           apivalidation.NameIsDNS1035Label,
		Validate:       validateService,
		ValidateUpdate: validateServiceUpdate,
		Warnings:       serviceWarnings,
		CreateOnUpdate: true,
		ReturnDeleted:  true,
		Columns: []table.Column{
			table.Name, table.Text("Type"), table.Text("Cluster-IP"), table.Text("External-IP"), table.Text("Port(s)"), table.Age,
			table.Wide("Selector"),
		},
		Row: serviceRow,
		Fields: map[string]func(*corev1.Service) string{
			"spec.clusterIP": func(s *corev1.Service) string { return s.Spec.ClusterIP },
			"spec.type":      func(s *corev1.Service) string { return string(s.Spec.Type) },
		},
		Status: &kind.Status[*corev1.Service]{
			Validate: validateServiceStatus,
		},
	}
}

func defaultService(s *corev1.Service) {
	spec := &s.Spec
	kind.Fill(&spec.Type, corev1.ServiceTypeClusterIP)
	kind.Fill(&spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		kind.FillPointer(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		kind.FillPointer(&spec.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		kind.FillPointer(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		kind.Fill(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if reachedFromOutside(s) {
		kind.Fill(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if hasClusterIP(s) {
		kind.FillPointer(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	} else {
		spec.InternalTrafficPolicy = nil
	}
	if isLoadBalancer(s) {
		kind.FillPointer(&spec.AllocateLoadBalancerNodePorts, true)
		for i := range s.Status.LoadBalancer.Ingress {
			if ingress := &s.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
				kind.FillPointer(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
			}
		}
	}
}

func hasClusterIP(s *corev1.Service) bool   { return s.Spec.Type != corev1.ServiceTypeExternalName }
func isLoadBalancer(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeLoadBalancer }
func hasNodePorts(s *corev1.Service) bool {
	return isLoadBalancer(s) || s.Spec.Type == corev1.ServiceTypeNodePort
}

func reachedFromOutside(s *corev1.Service) bool {
	return hasNodePorts(s) || s.Spec.Type == corev1.ServiceTypeClusterIP && len(s.Spec.ExternalIPs) > 0
}

func hasHealthCheck(s *corev1.Service) bool {
	return isLoadBalancer(s) && s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// dropFieldsOfOldType lets a user change a Service's type without clearing what only the old type had.
// A field that the same write changes is left for validation to refuse.
func dropFieldsOfOldType(s, old *corev1.Service) {
	spec, was := &s.Spec, &old.Spec
	lost := func(has func(*corev1.Service) bool) bool { return has(old) && !has(s) }
	if lost(hasClusterIP) {
		if spec.ClusterIP == was.ClusterIP && slices.Equal(spec.ClusterIPs, was.ClusterIPs) {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		clearUnchanged(&spec.IPFamilies, was.IPFamilies)
		clearUnchanged(&spec.IPFamilyPolicy, was.IPFamilyPolicy)
	}
	if lost(hasNodePorts) && nodePorts(old).IsSuperset(nodePorts(s)) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if lost(hasHealthCheck) {
		clearUnchanged(&spec.HealthCheckNodePort, was.HealthCheckNodePort)
	}
	if lost(isLoadBalancer) {
		clearUnchanged(&spec.AllocateLoadBalancerNodePorts, was.AllocateLoadBalancerNodePorts)
		clearUnchanged(&spec.LoadBalancerClass, was.LoadBalancerClass)
	}
	if lost(reachedFromOutside) {
		clearUnchanged(&spec.ExternalTrafficPolicy, was.ExternalTrafficPolicy)
	}
	if !isLoadBalancer(s) {
		s.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

func clearUnchanged[V any](value *V, old V) {
	if check.Same(*value, old) {
		var zero V
		*value = zero
	}
}

func nodePorts(s *corev1.Service) sets.Set[int32] {
	ports := sets.New[int32]()
	for _, port := range s.Spec.Ports {
		ports.Insert(port.NodePort)
	}
	return ports.Delete(0)
}

func serviceRow(s *corev1.Service) []any {
	ports := table.Each(s.Spec.Ports, func(p corev1.ServicePort) string {
		if p.NodePort > 0 {
			return fmt.Sprintf("%d:%d/%s", p.Port, p.NodePort, p.Protocol)
		}
		return fmt.Sprintf("%d/%s", p.Port, p.Protocol)
	})
	return []any{
		s.Name, s.Spec.Type, cmp.Or(s.Spec.ClusterIP, table.None), externalAddresses(s), table.Join(ports, table.None),
		s.CreationTimestamp, labels.FormatLabels(s.Spec.Selector),
	}
}

func externalAddresses(s *corev1.Service) string {
	switch s.Spec.Type {
	case corev1.ServiceTypeExternalName:
		return s.Spec.ExternalName
	case corev1.ServiceTypeLoadBalancer:
		given := table.Each(s.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) string { return cmp.Or(i.IP, i.Hostname) })
		return table.Join(append(sets.List(sets.New(given...).Delete("")), s.Spec.ExternalIPs...), "<pending>")
	}
	return table.Join(s.Spec.ExternalIPs, table.None)
}
