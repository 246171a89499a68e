package clusterdns

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/network/addressing"
)

// shop is a catalog of the namespace "shop".
type shop struct {
	services  map[string]corev1.ServiceSpec
	endpoints map[string][]discoveryv1.Endpoint
}

func (s shop) Service(key controller.Key) *corev1.Service {
	spec, ok := s.services[key.Name]
	if !ok || !s.HasNamespace(key.Namespace) {
		return nil
	}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Spec: spec}
}

func (s shop) Slices(key controller.Key) []*discoveryv1.EndpointSlice {
	return []*discoveryv1.EndpointSlice{{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Labels: map[string]string{discoveryv1.LabelServiceName: key.Name}},
		Endpoints:  s.endpoints[key.Name],
		Ports:      []discoveryv1.EndpointPort{{Name: ptr.To("sql"), Port: ptr.To[int32](5432)}},
	}}
}

func (s shop) ServicesAt(addr netip.Addr) (found []*corev1.Service) {
	for name, spec := range s.services {
		if spec.ClusterIP == addr.String() {
			found = append(found, s.Service(controller.Key{Namespace: "shop", Name: name}))
		}
	}
	return found
}

func (s shop) SlicesAt(netip.Addr) (found []*discoveryv1.EndpointSlice) {
	for name := range s.endpoints {
		found = append(found, s.Slices(controller.Key{Namespace: "shop", Name: name})...)
	}
	return found
}

func (shop) HasNamespace(namespace string) bool { return namespace == "shop" }

func shopResolver() Resolver {
	alias := func(to string) corev1.ServiceSpec {
		return corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: to}
	}
	catalog := shop{
		services: map[string]corev1.ServiceSpec{
			"web": {ClusterIP: "10.96.0.5", Ports: []corev1.ServicePort{
				{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}, {Name: "quic", Protocol: corev1.ProtocolUDP, Port: 443}}},
			"db": {ClusterIP: "None"}, "empty": {ClusterIP: "None"}, "big": {ClusterIP: "None"},
			"far": alias("example.test"), "near": alias("web.shop.svc.cluster.local."), "loop": alias("loop.shop.svc.cluster.local"),
		},
		endpoints: map[string][]discoveryv1.Endpoint{
			"web": {{Addresses: []string{"10.244.1.2"}}},
			"db": {
				{Addresses: []string{"10.244.1.2"}, Hostname: ptr.To("db-0")},
				{Addresses: []string{"10.244.1.3"}},
				{Addresses: []string{"10.244.1.4"}, Hostname: ptr.To("db-2"), Conditions: discoveryv1.EndpointConditions{Ready: ptr.To(false)}},
			},
		},
	}
	for i := range 200 {
		catalog.endpoints["big"] = append(catalog.endpoints["big"], discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.244.9.", i)}})
	}
	return Cluster(catalog, addressing.Default(), func(_ context.Context, _ string, query *dns.Msg) *dns.Msg {
		answer := reply(query, dns.RcodeSuccess)
		answer.Answer = []dns.RR{address(query.Question[0].Name, netip.MustParseAddr("192.0.2.1"))}
		return answer
	})
}

func data(records []dns.RR) (all []string) {
	for _, record := range records {
		all = append(all, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	slices.Sort(all)
	return all
}

func TestRecords(t *testing.T) {
	resolve := shopResolver()
	// ~ stands for .shop.svc.cluster.local.
	for question, want := range map[string]string{
		"A web~":                          "NOERROR [10.96.0.5] []",
		"A WeB.Shop.SVC.cluster.LOCAL.":   "NOERROR [10.96.0.5] []",
		"AAAA web~":                       "NOERROR [] []",
		"A nothing~":                      "NXDOMAIN [] []",
		"A web.other.svc.cluster.local.":  "NXDOMAIN [] []",
		"A example.test~":                 "NXDOMAIN [] []",
		"A web.svc.cluster.local.":        "NXDOMAIN [] []",
		"A web.cluster.local.":            "NXDOMAIN [] []",
		"A a.b.c.web~":                    "NXDOMAIN [] []",
		"A shop.svc.cluster.local.":       "NOERROR [] []",
		"A db~":                           "NOERROR [10.244.1.2 10.244.1.3] []",
		"A empty~":                        "NXDOMAIN [] []",
		"A db-0.db~":                      "NOERROR [10.244.1.2] []",
		"A db-2.db~":                      "NXDOMAIN [] []",
		"A 10-244-1-3.db~":                "NOERROR [10.244.1.3] []",
		"A 10-244-1-2.web~":               "NOERROR [10.244.1.2] []",
		"A 10-1-2-3.x.pod.cluster.local.": "NOERROR [10.1.2.3] []",
		"A 10-1-2.x.pod.cluster.local.":   "NXDOMAIN [] []",
		"SRV _http._tcp.web~":             "NOERROR [0 100 80 web~] [10.96.0.5]",
		"SRV _http._udp.web~":             "NXDOMAIN [] []",
		"SRV _udp.web~":                   "NOERROR [] []",
		"SRV web~":                        "NOERROR [0 50 443 web~ 0 50 80 web~] [10.96.0.5]",
		"SRV _sql._tcp.db~":               "NOERROR [0 50 5432 10-244-1-3.db~ 0 50 5432 db-0.db~] [10.244.1.2 10.244.1.3]",
		"PTR 5.0.96.10.in-addr.arpa.":     "NOERROR [web~] []",
		"PTR 2.1.244.10.in-addr.arpa.":    "NOERROR [db-0.db~] []",
		"PTR 3.1.244.10.in-addr.arpa.":    "NOERROR [10-244-1-3.db~] []",
		"PTR 4.1.244.10.in-addr.arpa.":    "NXDOMAIN [] []",
		"PTR 9.2.0.192.in-addr.arpa.":     "NOERROR [192.0.2.1] []",
		"A far~":                          "NOERROR [192.0.2.1 example.test.] []",
		"CNAME far~":                      "NOERROR [example.test.] []",
		"A near~":                         "NOERROR [10.96.0.5 web~] []",
		"A loop~":                         "SERVFAIL [] []",
		"TXT dns-version.cluster.local.":  `NOERROR ["1.1.0"] []`,
		"AXFR cluster.local.":             "REFUSED [] []",
		"A example.test.":                 "NOERROR [192.0.2.1] []",
		"A notcluster.local.":             "NOERROR [192.0.2.1] []",
	} {
		const suffix = ".shop.svc.cluster.local."
		kind, name, _ := strings.Cut(strings.ReplaceAll(question, "~", suffix), " ")
		answer := resolve(t.Context(), "udp", new(dns.Msg).SetQuestion(name, dns.StringToType[kind]))
		got := fmt.Sprintf("%s %v %v", dns.RcodeToString[answer.Rcode], data(answer.Answer), data(answer.Extra))
		if got = strings.ReplaceAll(got, suffix, "~"); got != want {
			t.Errorf("%s:\n got %s\nwant %s", question, got, want)
		}
		if len(answer.Answer) > 0 && answer.Answer[0].Header().Name != name {
			t.Errorf("%s: the answer is for %s", question, answer.Answer[0].Header().Name)
		}
	}
}
