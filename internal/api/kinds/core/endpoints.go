//nolint:staticcheck // Endpoints are deprecated, and still served.
package core

import (
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func endpoints() kind.Kind {
	return &kind.Of[*corev1.Endpoints]{
		Version:    corev1.SchemeGroupVersion,
		Resource:   "endpoints",
		ShortNames: []string{"ep"},
		Default: func(e *corev1.Endpoints) {
			for _, subset := range e.Subsets {
				for i := range subset.Ports {
					kind.Fill(&subset.Ports[i].Protocol, corev1.ProtocolTCP)
				}
			}
		},
		Validate:       validateEndpoints,
		Warnings:       endpointsWarnings,
		CreateOnUpdate: true,
		Columns:        []table.Column{table.Name, table.Text("Endpoints"), table.Age},
		Row:            func(e *corev1.Endpoints) []any { return []any{e.Name, readyEndpoints(e), e.CreationTimestamp} },
	}
}

func readyEndpoints(e *corev1.Endpoints) string {
	if len(e.Subsets) == 0 {
		return table.None
	}
	var all []string
	for _, subset := range e.Subsets {
		if len(subset.Ports) == 0 {
			all = append(all, table.Each(subset.Addresses, func(a corev1.EndpointAddress) string { return a.IP })...)
		}
		for _, port := range subset.Ports {
			for _, address := range subset.Addresses {
				all = append(all, net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
			}
		}
	}
	return table.FirstFew(all, "")
}

func validateEndpoints(at check.At, e *corev1.Endpoints) {
	for i, subset := range e.Subsets {
		at := at.Child("subsets").Index(i)
		at.NotEmpty(len(subset.Addresses)+len(subset.NotReadyAddresses), "must specify `addresses` or `notReadyAddresses`")
		validateEndpointAddresses(at.Child("addresses"), subset.Addresses)
		validateEndpointAddresses(at.Child("notReadyAddresses"), subset.NotReadyAddresses)
		for j, port := range subset.Ports {
			at := at.Child("ports").Index(j)
			if len(subset.Ports) > 1 {
				at.Child("name").Present(port.Name)
			}
			at.Child("name").May(port.Name, check.Label)
			at.Child("port").Port(port.Port)
			podspec.ValidateProtocol(at.Child("protocol"), port.Protocol)
			at.Child("appProtocol").IfSet(port.AppProtocol, check.Qualified)
		}
	}
}

func validateEndpointAddresses(at check.At, addresses []corev1.EndpointAddress) {
	for i, address := range addresses {
		at.Index(i).Child("ip").EndpointIP(address.IP)
		at.Index(i).Child("hostname").May(address.Hostname, check.Label)
		at.Index(i).Child("nodeName").IfSet(address.NodeName, check.Subdomain)
	}
}

func endpointsWarnings(e *corev1.Endpoints) []string {
	var warnings []string
	warn := func(list *field.Path, addresses []corev1.EndpointAddress) {
		for i, address := range addresses {
			warnings = append(warnings, validation.GetWarningsForIP(list.Index(i).Child("ip"), address.IP)...)
		}
	}
	for i, subset := range e.Subsets {
		warn(field.NewPath("subsets").Index(i).Child("addresses"), subset.Addresses)
		warn(field.NewPath("subsets").Index(i).Child("notReadyAddresses"), subset.NotReadyAddresses)
	}
	return warnings
}
