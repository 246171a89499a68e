package networking

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func serviceCIDRs() kind.Kind {
	return &kind.Of[*networkingv1.ServiceCIDR]{
		Version:        networkingv1.SchemeGroupVersion,
		Resource:       "servicecidrs",
		ClusterScoped:  true,
		Validate:       validateServiceCIDR,
		ValidateUpdate: validateServiceCIDRUpdate,
		Columns:        []table.Column{table.Name, table.Text("CIDRs"), table.Age},
		Row: func(c *networkingv1.ServiceCIDR) []any {
			return []any{c.Name, table.Join(c.Spec.CIDRs, ""), c.CreationTimestamp}
		},
		Status: &kind.Status[*networkingv1.ServiceCIDR]{SetOnCreate: true, Prepare: kind.KeepMetadata[*networkingv1.ServiceCIDR]},
	}
}

func validateServiceCIDR(at check.At, c *networkingv1.ServiceCIDR) {
	at, ranges := at.Child("spec", "cidrs"), c.Spec.CIDRs
	if !at.NotEmpty(len(ranges), "at least one CIDR required") {
		return
	}
	if len(ranges) > 2 {
		at.Invalid(ranges, "may only hold up to 2 values")
		return
	}
	for i, cidr := range ranges {
		at.Add(validation.IsValidCIDR(at.Index(i).Path, cidr))
	}
	if dual, _ := netutils.IsDualStackCIDRStrings(ranges); len(ranges) == 2 && !dual {
		at.Invalid(ranges, "may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64")
	}
}

// validateServiceCIDRUpdate lets a second family be added, and nothing else.
func validateServiceCIDRUpdate(at check.At, c, old *networkingv1.ServiceCIDR) {
	at = at.Child("spec", "cidrs")
	if len(c.Spec.CIDRs) < len(old.Spec.CIDRs) {
		at.Immutable(c.Spec.CIDRs, old.Spec.CIDRs)
		return
	}
	for i, was := range old.Spec.CIDRs {
		at.Index(i).Immutable(c.Spec.CIDRs[i], was)
	}
}
