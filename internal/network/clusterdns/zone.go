package clusterdns

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
)

const (
	// Domain is the cluster's domain.
	Domain = "cluster.local"
	origin = Domain + "."
	// ttl is in seconds. It is short because asking again costs so little.
	ttl = 5
	// schemaVersion is the version of the Kubernetes DNS specification that the records follow.
	schemaVersion = "1.1.0"
)

// Catalog is the part of a catalog.Catalog that records are made from.
type Catalog interface {
	Service(key controller.Key) *corev1.Service
	Slices(service controller.Key) []*discoveryv1.EndpointSlice
	ServicesAt(addr netip.Addr) []*corev1.Service
	SlicesAt(addr netip.Addr) []*discoveryv1.EndpointSlice
	HasNamespace(namespace string) bool
}

// zone makes the cluster's records when they are asked for.
type zone struct {
	catalog Catalog
	server  netip.Addr
}

// records returns a lower-case name's records of every type. A name can exist
// with none, if there are names below it.
func (z zone) records(name string) (records []dns.RR, exists bool) {
	labels := dns.SplitDomainName(strings.TrimSuffix(name, origin))
	slices.Reverse(labels)
	switch {
	case len(labels) == 0:
		return []dns.RR{soa(), &dns.NS{Hdr: header(origin, dns.TypeNS), Ns: "ns.dns." + origin}}, true
	case name == "dns-version."+origin:
		return []dns.RR{&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: []string{schemaVersion}}}, true
	case name == "ns.dns."+origin:
		return []dns.RR{address(name, z.server)}, true
	case labels[0] != "svc" && labels[0] != "pod":
		return nil, false
	case len(labels) == 1:
		return nil, true
	case len(labels) == 2:
		return nil, z.catalog.HasNamespace(labels[1])
	case labels[0] == "svc":
		return z.serviceRecords(name, controller.Key{Namespace: labels[1], Name: labels[2]}, labels[3:])
	}
	addr, err := netip.ParseAddr(strings.ReplaceAll(labels[2], "-", "."))
	if err != nil || len(labels) > 3 {
		return nil, false
	}
	return []dns.RR{address(name, addr)}, true
}

// serviceRecords takes the labels below the Service's own, nearest first.
func (z zone) serviceRecords(name string, key controller.Key, below []string) (records []dns.RR, exists bool) {
	service := z.catalog.Service(key)
	switch {
	case service == nil || len(below) > 2:
		return nil, false
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		if len(below) > 0 {
			return nil, false
		}
		return []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.Spec.ExternalName)}}, true
	case len(below) == 0:
		targets := z.targets(service)
		records = append(addresses(name, targets), services(name, targets, func(port) bool { return true })...)
	case len(below) == 2:
		records = services(name, z.targets(service), func(p port) bool { return p.hasProtocol(below[0]) && p.hasName(below[1]) })
	case strings.HasPrefix(below[0], "_"):
		return nil, len(services(name, z.targets(service), func(p port) bool { return p.hasProtocol(below[0]) })) > 0
	default:
		records = addresses(name, slices.DeleteFunc(endpointTargets(key, z.catalog.Slices(key)), func(t target) bool { return t.name != name }))
	}
	rand.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	return records, len(records) > 0
}

// pointers returns the names that an address is known by.
func (z zone) pointers(name string, addr netip.Addr) []dns.RR {
	var names []string
	for _, service := range z.catalog.ServicesAt(addr) {
		names = append(names, serviceName(controller.KeyOf(service)))
	}
	for _, slice := range z.catalog.SlicesAt(addr) {
		key := controller.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		for _, t := range endpointTargets(key, []*discoveryv1.EndpointSlice{slice}) {
			if t.addr == addr && key.Name != "" {
				names = append(names, t.name)
			}
		}
	}
	// A resolver takes the first. A pod's chosen hostname says more than its address spelled with dashes.
	spelled := dashed(addr) + "."
	if named := slices.DeleteFunc(slices.Clone(names), func(n string) bool { return strings.HasPrefix(n, spelled) }); len(named) > 0 {
		names = named
	}
	slices.Sort(names)
	var records []dns.RR
	for _, target := range slices.Compact(names) {
		records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: target})
	}
	return records
}

// target is a cluster IP or a ready endpoint, with its own name.
type target struct {
	name  string
	addr  netip.Addr
	ports []port
}

type port struct {
	name     string
	protocol corev1.Protocol
	number   uint16
}

func (p port) hasName(label string) bool { return p.name != "" && label == "_"+p.name }

func (p port) hasProtocol(label string) bool { return strings.EqualFold(label, "_"+string(p.protocol)) }

func (z zone) targets(service *corev1.Service) []target {
	key := controller.KeyOf(service)
	addr, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil { // headless
		return endpointTargets(key, z.catalog.Slices(key))
	}
	t := target{name: serviceName(key), addr: addr}
	for _, p := range service.Spec.Ports {
		t.ports = append(t.ports, port{p.Name, p.Protocol, uint16(p.Port)})
	}
	return []target{t}
}

func endpointTargets(service controller.Key, endpoints []*discoveryv1.EndpointSlice) []target {
	var targets []target
	for _, slice := range endpoints {
		var ports []port
		for _, p := range slice.Ports {
			if p.Port != nil {
				ports = append(ports, port{ptr.Deref(p.Name, ""), ptr.Deref(p.Protocol, corev1.ProtocolTCP), uint16(*p.Port)})
			}
		}
		for _, endpoint := range slice.Endpoints {
			for _, text := range endpoint.Addresses {
				if addr, err := netip.ParseAddr(text); err == nil && ptr.Deref(endpoint.Conditions.Ready, true) {
					targets = append(targets, target{ptr.Deref(endpoint.Hostname, dashed(addr)) + "." + serviceName(service), addr, ports})
				}
			}
		}
	}
	return targets
}

func dashed(addr netip.Addr) string {
	return strings.ReplaceAll(strings.ReplaceAll(addr.String(), ".", "-"), ":", "-")
}

func serviceName(key controller.Key) string { return key.Name + "." + key.Namespace + ".svc." + origin }

func addresses(name string, targets []target) []dns.RR {
	var records []dns.RR
	seen := map[netip.Addr]bool{}
	for _, t := range targets {
		if !seen[t.addr] {
			seen[t.addr] = true
			records = append(records, address(name, t.addr))
		}
	}
	return records
}

// services makes SRV records that share the weight equally.
func services(name string, targets []target, wanted func(port) bool) []dns.RR {
	found := map[dns.SRV]bool{}
	for _, t := range targets {
		for _, p := range t.ports {
			if wanted(p) {
				found[dns.SRV{Hdr: header(name, dns.TypeSRV), Port: p.number, Target: t.name}] = true
			}
		}
	}
	var records []dns.RR
	for record := range found {
		record.Weight = uint16(max(100/len(found), 1))
		records = append(records, &record)
	}
	return records
}

func address(name string, addr netip.Addr) dns.RR {
	if addr.Is4() {
		return &dns.A{Hdr: header(name, dns.TypeA), A: addr.AsSlice()}
	}
	return &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: addr.AsSlice()}
}

func soa() dns.RR {
	return &dns.SOA{Hdr: header(origin, dns.TypeSOA), Ns: "ns.dns." + origin, Mbox: "hostmaster." + origin,
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: ttl}
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}
