//nolint:staticcheck // Endpoints are deprecated, and still have to be right.
package integration

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/loadbalancer"
	"github.com/coracle/coracle/internal/testenv"
)

// serviceScene is a namespace whose pods' statuses the test writes by hand.
type serviceScene struct {
	*testing.T
	*cluster
	ns string
}

func newServiceScene(t *testing.T) serviceScene {
	t.Parallel()
	c := startCluster(t)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "byhand", Labels: map[string]string{corev1.LabelTopologyZone: "east"}}}
	must(c.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{}))(t)
	return serviceScene{t, c, c.namespace(t)}
}

func (s serviceScene) addService(name string, spec corev1.ServiceSpec) {
	spec.Ports = []corev1.ServicePort{{Name: "web", Port: 80, TargetPort: intstr.FromString("http")}}
	must(s.CoreV1().Services(s.ns).Create(s.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{}))(s)
}

func (s serviceScene) addPod(name, ip string, port int32) {
	must(s.CoreV1().Pods(s.ns).Create(s.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "web", "tier": "front"}},
		Spec: corev1.PodSpec{NodeName: "byhand", Containers: []corev1.Container{
			{Name: "main", Image: "web", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: port}}}}},
	}, metav1.CreateOptions{}))(s)
	s.patchPod(name, fmt.Sprintf(`{"status": {"phase": "Running", "podIP": %q, "podIPs": [{"ip": %q}]}}`, ip, ip), "status")
}

func (s serviceScene) patchPod(name, patch string, subresource ...string) {
	must(s.CoreV1().Pods(s.ns).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))(s)
}

func (s serviceScene) await(what, want string, describe func() ([]string, error)) {
	s.Helper()
	testenv.Eventually(s, fmt.Sprintf("%s are %q", what, want), func() error {
		got, err := describe()
		if slices.Sort(got); err == nil && strings.Join(got, ", ") != want {
			return fmt.Errorf("they are %q", got)
		}
		return err
	})
}

func (s serviceScene) wantSlices(service, want string) {
	s.Helper()
	s.await("the slices of "+service, want, func() (got []string, _ error) {
		list, err := s.DiscoveryV1().EndpointSlices(s.ns).List(s.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
		for _, slice := range list.Items {
			for _, e := range slice.Endpoints {
				text := fmt.Sprintf("%s:%d %s", e.Addresses[0], *slice.Ports[0].Port, ptr.Deref(e.Zone, "-"))
				if *e.Conditions.Ready {
					text += " ready"
				}
				if ptr.Deref(e.Conditions.Terminating, false) {
					text += " terminating"
				}
				got = append(got, text)
			}
		}
		return got, err
	})
}

func (s serviceScene) wantEndpoints(want string) {
	s.Helper()
	s.await("the Endpoints", want, func() (got []string, _ error) {
		list, err := s.CoreV1().Endpoints(s.ns).List(s.Context(), metav1.ListOptions{})
		for _, endpoints := range list.Items {
			text := endpoints.Name
			for _, subset := range endpoints.Subsets {
				for _, address := range subset.Addresses {
					text += " " + address.IP
				}
			}
			got = append(got, text)
		}
		return got, err
	})
}

func TestEndpointsFollowPods(t *testing.T) {
	s := newServiceScene(t)
	s.addService("web", corev1.ServiceSpec{Selector: map[string]string{"app": "web", "tier": "front"}})
	s.addService("all", corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, PublishNotReadyAddresses: true})
	s.addPod("a", "10.244.0.2", 8000)
	s.addPod("b", "10.244.0.3", 9000)
	s.wantSlices("web", "10.244.0.2:8000 east, 10.244.0.3:9000 east")
	s.wantSlices("all", "10.244.0.2:8000 east ready, 10.244.0.3:9000 east ready")
	s.wantEndpoints("all 10.244.0.2 10.244.0.3, web")

	s.patchPod("a", `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`, "status")
	s.patchPod("b", `{"metadata": {"labels": {"tier": "back"}}}`)
	s.wantSlices("web", "10.244.0.2:8000 east ready")
	s.wantEndpoints("all 10.244.0.2 10.244.0.3, web 10.244.0.2")

	// What someone deletes comes back, also across a restart.
	check(t, s.DiscoveryV1().EndpointSlices(s.ns).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.wantSlices("web", "10.244.0.2:8000 east ready")
	check(t, s.CoreV1().Endpoints(s.ns).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	s.restart(t)
	s.wantEndpoints("all 10.244.0.2 10.244.0.3, web 10.244.0.2")

	check(t, s.CoreV1().Pods(s.ns).Delete(t.Context(), "a", metav1.DeleteOptions{}))
	s.patchPod("b", `{"status": {"phase": "Succeeded"}}`, "status")
	s.wantSlices("web", "10.244.0.2:8000 east terminating")
	s.wantEndpoints("all 10.244.0.2, web")

	check(t, s.CoreV1().Services(s.ns).Delete(t.Context(), "all", metav1.DeleteOptions{}))
	s.wantEndpoints("web")
	s.wantSlices("all", "")
}

func TestHandWrittenEndpointsAreMirrored(t *testing.T) {
	s := newServiceScene(t)
	client := s.CoreV1().Endpoints(s.ns)
	endpoints := must(client.Create(t.Context(), &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Subsets: []corev1.EndpointSubset{{
		Addresses: []corev1.EndpointAddress{{IP: "192.0.2.1"}}, Ports: []corev1.EndpointPort{{Name: "web", Port: 5432}},
	}}}, metav1.CreateOptions{}))(t)
	s.restart(t) // Endpoints that wait for their Service are not left over
	s.addService("db", corev1.ServiceSpec{})
	s.wantSlices("db", "192.0.2.1:5432 - ready")

	endpoints.Subsets[0].NotReadyAddresses = []corev1.EndpointAddress{{IP: "192.0.2.2"}}
	endpoints = must(s.CoreV1().Endpoints(s.ns).Update(t.Context(), endpoints, metav1.UpdateOptions{}))(t)
	s.wantSlices("db", "192.0.2.1:5432 - ready, 192.0.2.2:5432 -")
	endpoints.Subsets[0].Ports[0].Port = 5433
	must(s.CoreV1().Endpoints(s.ns).Update(t.Context(), endpoints, metav1.UpdateOptions{}))(t)
	s.wantSlices("db", "192.0.2.1:5433 - ready, 192.0.2.2:5433 -")

	check(t, s.CoreV1().Services(s.ns).Delete(t.Context(), "db", metav1.DeleteOptions{}))
	s.wantSlices("db", "")
	s.wantEndpoints("")
}

func TestLoadBalancersGetAddressesUntilThePoolIsEmpty(t *testing.T) {
	s := newServiceScene(t)
	pool, services := loadbalancer.Pool(s.Spec.API.Port()), s.CoreV1().Services(s.ns)
	holders := map[string]string{}
	awaitAddresses := func(count int) {
		testenv.Eventually(t, fmt.Sprint(count, " Services have different addresses"), func() error {
			clear(holders)
			for _, service := range must(services.List(t.Context(), metav1.ListOptions{}))(t).Items {
				for _, ingress := range service.Status.LoadBalancer.Ingress {
					if asked := service.Spec.LoadBalancerIP; ingress.IP != asked && !pool.Contains(netip.MustParseAddr(ingress.IP)) {
						t.Fatalf("%s has %s", service.Name, ingress.IP)
					}
					holders[ingress.IP] = service.Name
				}
			}
			if len(holders) != count {
				return fmt.Errorf("%d have", len(holders))
			}
			return nil
		})
	}
	s.addService("foreign", corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: ptr.To("example.test/other")})
	s.addService("chosen", corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerIP: "127.0.0.7"})
	for i := range 254 {
		s.addService(fmt.Sprint("lb", i), corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer})
	}
	awaitAddresses(255)
	s.addService("late", corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer})
	s.await("the failures", "late", func() (got []string, _ error) {
		events, err := s.CoreV1().Events(s.ns).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=SyncLoadBalancerFailed"})
		for _, event := range events.Items {
			got = append(got, event.InvolvedObject.Name)
		}
		return got, err
	})
	first := pool.Addr().Next().String()
	check(t, services.Delete(t.Context(), holders[first], metav1.DeleteOptions{}))
	if awaitAddresses(255); holders[first] != "late" || holders["127.0.0.7"] != "chosen" {
		t.Errorf("%s is with %q, and 127.0.0.7 with %q", first, holders[first], holders["127.0.0.7"])
	}
}
