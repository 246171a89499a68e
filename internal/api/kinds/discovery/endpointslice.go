// Package discovery declares the kinds of the discovery.k8s.io API group.
package discovery

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{&kind.Of[*discoveryv1.EndpointSlice]{
		Version:  discoveryv1.SchemeGroupVersion,
		Resource: "endpointslices",
		Default: func(s *discoveryv1.EndpointSlice) {
			for i := range s.Ports {
				kind.FillPointer(&s.Ports[i].Name, "")
				kind.FillPointer(&s.Ports[i].Protocol, corev1.ProtocolTCP)
			}
		},
		Disabled:   []string{"endpoints.deprecatedTopology"},
		Generation: func(s *discoveryv1.EndpointSlice) any { return []any{s.Labels, s.Endpoints, s.Ports} },
		Validate:   validateSlice,
		ValidateUpdate: func(at check.At, s, old *discoveryv1.EndpointSlice) {
			at.Child("addressType").Immutable(s.AddressType, old.AddressType)
		},
		Warnings: sliceWarnings,
		Columns:  []table.Column{table.Name, table.Text("AddressType"), table.Text("Ports"), table.Text("Endpoints"), table.Age},
		Row:      sliceRow,
	}}
}

func sliceRow(s *discoveryv1.EndpointSlice) []any {
	ports := table.Each(s.Ports, func(p discoveryv1.EndpointPort) string { return table.Optional(p.Port, *p.Name) })
	var addresses []string
	for _, endpoint := range s.Endpoints {
		addresses = append(addresses, endpoint.Addresses...)
	}
	return []any{s.Name, s.AddressType, table.FirstFew(ports, table.Unset), table.FirstFew(addresses, table.Unset), s.CreationTimestamp}
}
