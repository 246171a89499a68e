package discovery

import (
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func validateSlice(at check.At, s *discoveryv1.EndpointSlice) {
	check.NeedsOneOf(at.Child("addressType"), s.AddressType, "FQDN", discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if at.Child("endpoints").MaxItems(len(s.Endpoints), 1000) {
		for i := range s.Endpoints {
			validateEndpoint(at.Child("endpoints").Index(i), &s.Endpoints[i], s.AddressType)
		}
	}
	if !at.Child("ports").MaxItems(len(s.Ports), 20000) {
		return
	}
	names := check.Seen[string]{}
	for i, port := range s.Ports {
		at := at.Child("ports").Index(i)
		at.Child("name").May(*port.Name, check.Label)
		names.Unique(at.Child("name"), *port.Name)
		podspec.ValidateProtocol(at.Child("protocol"), *port.Protocol)
		at.Child("appProtocol").IfSet(port.AppProtocol, check.Qualified)
	}
}

func validateEndpoint(at check.At, e *discoveryv1.Endpoint, family discoveryv1.AddressType) {
	at.Child("addresses").NotEmpty(len(e.Addresses), "must contain at least 1 address")
	at.Child("addresses").MaxItems(len(e.Addresses), 100)
	for i, address := range e.Addresses {
		validateAddress(at, i, address, family)
	}
	at.Child("nodeName").IfSet(e.NodeName, check.Subdomain)
	at.Child("hostname").IfSet(e.Hostname, check.Label)
	if hints := e.Hints; hints != nil {
		validateHints(at.Child("hints", "forZones"), table.Each(hints.ForZones, func(z discoveryv1.ForZone) string { return z.Name }), check.LabelValue)
		validateHints(at.Child("hints", "forNodes"), table.Each(hints.ForNodes, func(n discoveryv1.ForNode) string { return n.Name }), check.Subdomain)
	}
}

func validateAddress(endpoint check.At, i int, address string, family discoveryv1.AddressType) {
	switch at := endpoint.Child("addresses").Index(i); family {
	case "FQDN":
		at.Add(validation.IsFullyQualifiedDomainName(at.Path, address))
	case discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6:
		at.EndpointIP(address)
		if is := netutils.IPFamilyOfString(address); is != netutils.IPFamilyUnknown && "IPv"+string(is) != string(family) {
			endpoint.Child("addresses").Invalidf(address, "must be an %s address", family)
		}
	}
}

func validateHints(at check.At, names []string, format check.Format) {
	if !at.MaxItems(len(names), 8) {
		return
	}
	seen := check.Seen[string]{}
	for i, name := range names {
		seen.Unique(at.Index(i).Child("name"), name)
		at.Index(i).Child("name").Is(name, format)
	}
}

func sliceWarnings(s *discoveryv1.EndpointSlice) []string {
	return check.Complaints(check.If(s.AddressType == "FQDN", "spec.addressType: FQDN endpoints are deprecated"))
}
