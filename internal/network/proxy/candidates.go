package proxy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// candidate is an endpoint, with the port that serves one of a Service's ports.
type candidate struct {
	*discoveryv1.Endpoint
	target netip.AddrPort
}

func (c candidate) ready() bool { return ptr.Deref(c.Conditions.Ready, true) }

func (c candidate) finishing() bool {
	return ptr.Deref(c.Conditions.Serving, true) && ptr.Deref(c.Conditions.Terminating, false)
}

func (at Place) hosts(c candidate) bool { return ptr.Deref(c.NodeName, "") == at.Node }

func candidates(port corev1.ServicePort, endpoints []*discoveryv1.EndpointSlice) []candidate {
	var found []candidate
	for _, slice := range endpoints {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol && p.Port != nil
		})
		if i < 0 || slice.AddressType != discoveryv1.AddressTypeIPv4 {
			continue
		}
		for j := range slice.Endpoints {
			endpoint := &slice.Endpoints[j]
			if len(endpoint.Addresses) == 0 {
				continue
			}
			// The API gives a meaning only to the first address.
			if addr, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && addr.Is4() {
				found = append(found, candidate{endpoint, netip.AddrPortFrom(addr, uint16(*slice.Ports[i].Port))})
			}
		}
	}
	return found
}

func filter(all []candidate, keep func(candidate) bool) []candidate {
	return slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return !keep(c) })
}

// usable gives the ready endpoints or, when there are none, those that still serve as they stop.
func usable(all []candidate) []netip.AddrPort {
	chosen := filter(all, candidate.ready)
	if len(chosen) == 0 {
		chosen = filter(all, candidate.finishing)
	}
	var targets []netip.AddrPort
	for _, c := range chosen {
		targets = append(targets, c.target)
	}
	slices.SortFunc(targets, netip.AddrPort.Compare)
	return slices.Compact(targets)
}

// nearest follows the endpoints' hints, first for the node and then for the zone.
// A kind of hint counts only if every ready endpoint has it and one names this place.
func nearest(at Place, all []candidate) []candidate {
	ready := filter(all, candidate.ready)
	if slices.ContainsFunc(ready, func(c candidate) bool { return c.Hints == nil }) {
		return all
	}
	if near := hinted(ready, discoveryv1.ForNode{Name: at.Node}, func(c candidate) []discoveryv1.ForNode { return c.Hints.ForNodes }); len(near) > 0 {
		return near
	}
	if near := hinted(ready, discoveryv1.ForZone{Name: at.Zone}, func(c candidate) []discoveryv1.ForZone { return c.Hints.ForZones }); len(near) > 0 {
		return near
	}
	return all
}

func hinted[Hint comparable](ready []candidate, here Hint, hints func(candidate) []Hint) []candidate {
	if slices.ContainsFunc(ready, func(c candidate) bool { return len(hints(c)) == 0 }) {
		return nil
	}
	return filter(ready, func(c candidate) bool { return slices.Contains(hints(c), here) })
}

// localEndpoints counts a Service's ready endpoints on a node.
func localEndpoints(at Place, endpoints []*discoveryv1.EndpointSlice) int {
	addresses := map[string]bool{}
	for _, slice := range endpoints {
		for i := range slice.Endpoints {
			if c := (candidate{Endpoint: &slice.Endpoints[i]}); c.ready() && at.hosts(c) && len(c.Addresses) > 0 {
				addresses[c.Addresses[0]] = true
			}
		}
	}
	return len(addresses)
}
