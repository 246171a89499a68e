package networking

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func networkPolicies() kind.Kind {
	return &kind.Of[*networkingv1.NetworkPolicy]{
		Version:    networkingv1.SchemeGroupVersion,
		Resource:   "networkpolicies",
		ShortNames: []string{"netpol"},
		Default:    defaultPolicy,
		Generation: kind.Spec[*networkingv1.NetworkPolicy],
		Validate:   validatePolicy,
		Columns:    []table.Column{table.Name, table.Text("Pod-Selector"), table.Age},
		Row: func(p *networkingv1.NetworkPolicy) []any {
			return []any{p.Name, metav1.FormatLabelSelector(&p.Spec.PodSelector), p.CreationTimestamp}
		},
	}
}

func defaultPolicy(p *networkingv1.NetworkPolicy) {
	defaultPorts := func(ports []networkingv1.NetworkPolicyPort) {
		for i := range ports {
			kind.FillPointer(&ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
	for _, rule := range p.Spec.Ingress {
		defaultPorts(rule.Ports)
	}
	for _, rule := range p.Spec.Egress {
		defaultPorts(rule.Ports)
	}
	if len(p.Spec.PolicyTypes) == 0 {
		p.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(p.Spec.Egress) > 0 {
			p.Spec.PolicyTypes = append(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
}

func validatePolicy(at check.At, p *networkingv1.NetworkPolicy) {
	at = at.Child("spec")
	at.Child("podSelector").Selector(&p.Spec.PodSelector)
	for i, rule := range p.Spec.Ingress {
		validatePolicyRule(at.Child("ingress").Index(i), rule.Ports, "from", rule.From)
	}
	for i, rule := range p.Spec.Egress {
		validatePolicyRule(at.Child("egress").Index(i), rule.Ports, "to", rule.To)
	}
	if len(p.Spec.PolicyTypes) > 2 {
		at.Child("policyTypes").Invalid(p.Spec.PolicyTypes, "may not specify more than two policyTypes")
		return
	}
	for i, t := range p.Spec.PolicyTypes {
		check.OneOf(at.Child("policyTypes").Index(i), t, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
}

func validatePolicyRule(at check.At, ports []networkingv1.NetworkPolicyPort, direction string, peers []networkingv1.NetworkPolicyPeer) {
	for i, port := range ports {
		validatePolicyPort(at.Child("ports").Index(i), port)
	}
	for i, peer := range peers {
		at := at.Child(direction).Index(i)
		at.Child("podSelector").Selector(peer.PodSelector)
		at.Child("namespaceSelector").Selector(peer.NamespaceSelector)
		if peer.IPBlock != nil {
			validateIPBlock(at.Child("ipBlock"), peer.IPBlock)
		}
		switch selects := peer.PodSelector != nil || peer.NamespaceSelector != nil; {
		case !selects && peer.IPBlock == nil:
			at.Required("must specify a peer")
		case selects && peer.IPBlock != nil:
			at.Forbidden("may not specify both ipBlock and another peer")
		}
	}
}

func validatePolicyPort(at check.At, p networkingv1.NetworkPolicyPort) {
	check.OneOf(at.Child("protocol"), *p.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
	if p.Port != nil {
		at.Child("port").PortOrName(*p.Port)
	}
	switch end := at.Child("endPort"); {
	case p.EndPort == nil:
	case p.Port == nil:
		end.Invalid(*p.EndPort, "may not be specified when `port` is not specified")
	case p.Port.Type == intstr.String:
		end.Invalid(*p.EndPort, "may not be specified when `port` is non-numeric")
	default:
		if *p.EndPort < p.Port.IntVal {
			end.Invalid(p.Port.IntVal, "must be greater than or equal to `port`")
		}
		end.Port(*p.EndPort)
	}
}

func validateIPBlock(at check.At, block *networkingv1.IPBlock) {
	if !at.Child("cidr").Present(block.CIDR) {
		return
	}
	_, whole, err := netutils.ParseCIDRSloppy(block.CIDR)
	if !at.Child("cidr").CIDR(block.CIDR) || err != nil {
		return
	}
	wholeBits, _ := whole.Mask.Size()
	for i, except := range block.Except {
		at := at.Child("except").Index(i)
		_, hole, err := netutils.ParseCIDRSloppy(except)
		if !at.CIDR(except) || err != nil {
			continue
		}
		if holeBits, _ := hole.Mask.Size(); !whole.Contains(hole.IP) || holeBits <= wholeBits {
			at.Invalid(except, "must be a strict subset of `cidr`")
		}
	}
}
