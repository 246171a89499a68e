package proxy

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// slice reads endpoints such as "1 here unready": the address's last byte, the node, and traits.
func slice(endpoints ...string) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: ptr.To("other"), Port: ptr.To[int32](1)}, {Name: ptr.To("web"), Port: ptr.To[int32](8000)}},
	}
	for _, text := range endpoints {
		words := strings.Fields(text)
		e := discoveryv1.Endpoint{Addresses: []string{"10.244.0." + words[0]}, NodeName: &words[1]}
		for _, trait := range words[2:] {
			switch trait {
			case "unready":
				e.Conditions = discoveryv1.EndpointConditions{Ready: ptr.To(false), Serving: ptr.To(false)}
			case "stopping":
				e.Conditions = discoveryv1.EndpointConditions{Ready: ptr.To(false), Serving: ptr.To(true), Terminating: ptr.To(true)}
			case "for-node":
				e.Hints.ForNodes = []discoveryv1.ForNode{{Name: words[1]}}
			default:
				e.Hints = &discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: trait}}}
			}
		}
		s.Endpoints = append(s.Endpoints, e)
	}
	return s
}

func describe(routes map[Frontend]Backends) string {
	var lines []string
	for f, b := range routes {
		line := f.Address.String()
		if f.FromOutside {
			line += " outside"
		}
		for _, endpoint := range b.Endpoints {
			line += " " + strings.TrimSuffix(strings.TrimPrefix(endpoint.String(), "10.244.0."), ":8000")
		}
		if b.Elsewhere {
			line += " elsewhere"
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func TestRoutes(t *testing.T) {
	node := Place{Node: "here", Zone: "east", Address: netip.MustParseAddr("10.243.0.2")}
	plain := func(*corev1.Service) {}
	internal := func(s *corev1.Service) {
		s.Spec.InternalTrafficPolicy = ptr.To(corev1.ServiceInternalTrafficPolicyLocal)
	}
	external := func(s *corev1.Service) {
		s.Spec.Ports[0].NodePort, s.Spec.ExternalTrafficPolicy = 30080, corev1.ServiceExternalTrafficPolicyLocal
	}
	for name, c := range map[string]struct {
		at        Place
		edit      func(*corev1.Service)
		endpoints []string
		want      string
	}{
		"ready endpoints only":         {node, plain, []string{"2 there", "1 here", "3 here unready", "4 here stopping"}, "10.96.0.5:80 1 2"},
		"stopping ones as a last hope": {node, plain, []string{"3 here unready", "4 there stopping"}, "10.96.0.5:80 4"},
		"one address twice":            {node, plain, []string{"1 here", "1 here"}, "10.96.0.5:80 1"},
		"internal Local":               {node, internal, []string{"1 here stopping", "2 there"}, "10.96.0.5:80 1"},
		"internal Local, none here":    {node, internal, []string{"2 there"}, "10.96.0.5:80 elsewhere"},
		"internal Local, none at all":  {node, internal, nil, "10.96.0.5:80"},
		"external Local":               {node, external, []string{"1 here", "2 there"}, "10.243.0.2:30080 1 2; 10.243.0.2:30080 outside 1; 10.96.0.5:80 1 2"},
		"the fabric has no locality":   {Place{}, func(s *corev1.Service) { internal(s); external(s) }, []string{"1 here east for-node", "2 there west for-node"}, "10.96.0.5:80 1 2"},
		"zone hints":                   {node, plain, []string{"1 there east", "2 there west"}, "10.96.0.5:80 1"},
		"incomplete hints":             {node, plain, []string{"1 there east", "2 there"}, "10.96.0.5:80 1 2"},
		"hints for other zones":        {node, plain, []string{"1 there north", "2 there west"}, "10.96.0.5:80 1 2"},
		"node hints come first":        {node, plain, []string{"1 there east for-node", "2 here east for-node"}, "10.96.0.5:80 2"},
		"then zone hints":              {node, plain, []string{"1 there east for-node", "2 there west for-node"}, "10.96.0.5:80 1"},
		"headless":                     {node, func(s *corev1.Service) { s.Spec.ClusterIP = "None" }, []string{"1 here"}, ""},
		"another proxy's":              {node, func(s *corev1.Service) { s.Labels = map[string]string{nameLabel: "x"} }, []string{"1 here"}, ""},
		"another protocol's port":      {node, func(s *corev1.Service) { s.Spec.Ports[0].Protocol = corev1.ProtocolUDP }, []string{"1 here"}, "10.96.0.5:80"},
		"ingress addresses": {node, func(s *corev1.Service) {
			s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
				{IP: "192.0.2.1"}, {IP: "192.0.2.2", IPMode: ptr.To(corev1.LoadBalancerIPModeProxy)}, {IP: "127.0.0.1"}, {Hostname: "x"}}
		}, []string{"1 here"}, "10.96.0.5:80 1; 192.0.2.1:80 1"},
	} {
		service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.5", Ports: []corev1.ServicePort{{Name: "web", Protocol: corev1.ProtocolTCP, Port: 80}}}}
		c.edit(service)
		if got := describe(Routes(c.at, service, []*discoveryv1.EndpointSlice{slice(c.endpoints...)})); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestLocalEndpointsCountsReadyPodsOnce(t *testing.T) {
	endpoints := []*discoveryv1.EndpointSlice{slice("1 here", "2 there", "3 here stopping"), slice("1 here", "4 here")}
	if got := localEndpoints(Place{Node: "here"}, endpoints); got != 2 {
		t.Errorf("got %d, want 2", got)
	}
}
