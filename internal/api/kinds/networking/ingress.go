package networking

import (
	"cmp"
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func ingresses() kind.Kind {
	return &kind.Of[*networkingv1.Ingress]{
		Version:        networkingv1.SchemeGroupVersion,
		Resource:       "ingresses",
		ShortNames:     []string{"ing"},
		Generation:     kind.Spec[*networkingv1.Ingress],
		Validate:       validateIngress,
		ValidateCreate: validateNewIngress,
		Warnings:       ingressWarnings,
		QuietUpdates:   true,
		Columns:        []table.Column{table.Name, table.Text("Class"), table.Text("Hosts"), table.Text("Address"), table.Text("Ports"), table.Age},
		Row:            ingressRow,
		Status: &kind.Status[*networkingv1.Ingress]{
			Validate: validateIngressStatus,
		},
	}
}

func ingressRow(ing *networkingv1.Ingress) []any {
	ports := "80"
	if len(ing.Spec.TLS) > 0 {
		ports = "80, 443"
	}
	addresses := table.Each(ing.Status.LoadBalancer.Ingress, func(i networkingv1.IngressLoadBalancerIngress) string { return cmp.Or(i.IP, i.Hostname) })
	return []any{
		ing.Name, table.Optional(ing.Spec.IngressClassName, table.None), ingressHosts(ing.Spec.Rules),
		table.Join(sets.List(sets.New(addresses...).Delete("")), ""), ports, ing.CreationTimestamp,
	}
}

// ingressHosts lists three hosts. What it counts as more is rules, with or without a host.
func ingressHosts(rules []networkingv1.IngressRule) string {
	const shown = 3
	var hosts []string
	for _, rule := range rules {
		if len(hosts) == shown {
			return fmt.Sprintf("%s + %d more...", strings.Join(hosts, ","), len(rules)-shown)
		}
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	return table.Join(hosts, "*")
}
