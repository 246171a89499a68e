//nolint:staticcheck // Endpoints are deprecated, and still have to be right.
package endpoints

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func pod(ip string, ready corev1.ConditionStatus, httpPort int32) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(ip)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{}}},
		Status:     corev1.PodStatus{PodIP: ip, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
	if httpPort != 0 {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: httpPort, Protocol: corev1.ProtocolTCP}}
	}
	return p
}

func describe(all []corev1.EndpointSubset) string {
	var text strings.Builder
	for _, s := range all {
		for _, a := range s.Addresses {
			fmt.Fprint(&text, a.IP, " ")
		}
		for _, a := range s.NotReadyAddresses {
			fmt.Fprint(&text, "!", a.IP, " ")
		}
		for _, p := range s.Ports {
			fmt.Fprint(&text, ":", p.Port)
		}
		text.WriteString(";")
	}
	return text.String()
}

func TestSubsets(t *testing.T) {
	ports := []corev1.ServicePort{
		{Name: "web", Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString("http")},
		{Name: "admin", Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromInt32(9)},
	}
	stopping := pod("c", "True", 80)
	stopping.DeletionTimestamp = &metav1.Time{}
	for _, c := range []struct {
		spec corev1.ServiceSpec
		pods []*corev1.Pod
		want string
	}{
		{corev1.ServiceSpec{Ports: ports}, []*corev1.Pod{pod("b", "False", 80), pod("a", "True", 80), stopping}, "a !b :9:80;"},
		{corev1.ServiceSpec{Ports: ports, PublishNotReadyAddresses: true}, []*corev1.Pod{pod("b", "False", 80), stopping}, "b c :9:80;"},
		{corev1.ServiceSpec{Ports: ports}, []*corev1.Pod{pod("a", "True", 80), pod("b", "True", 81), pod("c", "True", 0)}, "a b c :9;a :80;b :81;"},
		{corev1.ServiceSpec{ClusterIP: "None"}, []*corev1.Pod{pod("a", "True", 0)}, "a ;"},
		{corev1.ServiceSpec{ClusterIP: "None"}, nil, ""},
	} {
		if got, truncated := subsets(&corev1.Service{Spec: c.spec}, c.pods); describe(got) != c.want || truncated {
			t.Errorf("got %q, want %q", describe(got), c.want)
		}
	}
}

func TestEndpointsOverCapacityKeepReadyAddressesFirst(t *testing.T) {
	service := &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString("http")}}}}
	for _, c := range []struct{ ready, unready int }{{900, 100}, {900, 301}, {1501, 10}} {
		var pods []*corev1.Pod
		for i := range c.ready + c.unready {
			pods = append(pods, pod(fmt.Sprint(i), map[bool]corev1.ConditionStatus{true: "True", false: "False"}[i < c.ready], int32(80+i%3)))
		}
		got := legacyEndpoints(service, pods, nil)
		var ready, unready int
		for _, s := range got.Subsets {
			ready, unready = ready+len(s.Addresses), unready+len(s.NotReadyAddresses)
		}
		marked := got.Annotations[corev1.EndpointsOverCapacity] == "truncated"
		if ready != min(c.ready, 1000) || ready+unready != 1000 || marked != (len(pods) > 1000) || len(got.Subsets) != 3 {
			t.Errorf("%+v: got %d ready and %d unready in %d subsets, marked: %v", c, ready, unready, len(got.Subsets), marked)
		}
	}
}

func TestMirror(t *testing.T) {
	port := []corev1.EndpointPort{{Port: 80, Protocol: corev1.ProtocolTCP}}
	endpoints := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Subsets: []corev1.EndpointSubset{
		{Addresses: []corev1.EndpointAddress{{IP: "192.0.2.1"}, {IP: "2001:db8::1"}}, Ports: port},
		{NotReadyAddresses: []corev1.EndpointAddress{{IP: "192.0.2.2"}}, Ports: port},
		{Addresses: []corev1.EndpointAddress{{IP: "192.0.2.3"}}},
	}}
	all, _ := mirror(&corev1.Service{}, endpoints)
	var got strings.Builder
	for _, slice := range all {
		fmt.Fprintf(&got, "%s/%d", slice.AddressType, len(slice.Ports))
		for _, e := range slice.Endpoints {
			fmt.Fprintf(&got, " %s=%v", e.Addresses[0], *e.Conditions.Ready)
		}
		got.WriteString("; ")
	}
	if want := "IPv4/1 192.0.2.1=true 192.0.2.2=false; IPv6/1 2001:db8::1=true; IPv4/0 192.0.2.3=true; "; got.String() != want {
		t.Errorf("got %s\nwant %s", &got, want)
	}

	skipped := endpoints.DeepCopy()
	skipped.Labels = map[string]string{discoveryv1.LabelSkipMirror: "true"}
	for name, c := range map[string]struct {
		service   *corev1.Service
		endpoints *corev1.Endpoints
	}{
		"no Service":   {nil, endpoints},
		"no Endpoints": {&corev1.Service{}, nil},
		"a selector":   {&corev1.Service{Spec: corev1.ServiceSpec{Selector: map[string]string{"a": "b"}}}, endpoints},
		"skip-mirror":  {&corev1.Service{}, skipped},
	} {
		if all, _ := mirror(c.service, c.endpoints); len(all) > 0 {
			t.Errorf("with %s: got %d slices", name, len(all))
		}
	}
}
