package bench

import (
	"fmt"
	"net"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/network/publish"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
	"github.com/coracle/coracle/test/toolbox/flood"
)

// pinnedPod runs toolbox commands on a node, and has its name as the label "name".
func pinnedPod(ns *rig.Namespace, name, role, args string) *corev1.Pod {
	ns.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {name: %[1]s}},
  spec: {nodeName: %s, containers: [{name: main, image: %q, args: [%s]}]}}`, name, ns.Cluster.Node(role), rig.Toolbox, args)
	return ns.AwaitPod(name, "is Ready", rig.Ready)
}

func createService(b *testing.B, ns *rig.Namespace, name string, kind corev1.ServiceType, selector map[string]string) *corev1.Service {
	service, err := ns.Cluster.Client.CoreV1().Services(ns.Name).Create(b.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{Type: kind, Selector: selector, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8000)}}},
	}, metav1.CreateOptions{})
	if err != nil {
		b.Fatal(err)
	}
	return service
}

// awaitNodePort asks as fast as a millisecond's pause allows, until the pod answers.
func awaitNodePort(b *testing.B, service *corev1.Service, pod string) {
	url := fmt.Sprint("http://127.0.0.1:", service.Spec.Ports[0].NodePort)
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(time.Millisecond) {
		body, err := rig.Get(url)
		if body == pod {
			return
		}
		if time.Now().After(deadline) {
			b.Fatalf("%s: got %q, %v; want %s", url, body, err, pod)
		}
	}
}

// BenchmarkChangeOneService times a new selector until requests follow it, among 20 Services and among 2,000.
func BenchmarkChangeOneService(b *testing.B) {
	const changes = 100
	ns := rig.Start(b).Namespace(b)
	pods := []*corev1.Pod{pinnedPod(ns, "a", "worker", `serve, ":8000"`), pinnedPod(ns, "b", "worker2", `serve, ":8000"`)}
	subject := createService(b, ns, "subject", corev1.ServiceTypeNodePort, map[string]string{"name": "b"})
	services := 1
	among := func(total int) time.Duration {
		for ; services < total; services++ {
			addBystander(b, ns, fmt.Sprint("other", services), pods[0])
		}
		// Each process takes changes in order, so this one's answer means that the others are done.
		awaitNodePort(b, createService(b, ns, fmt.Sprint("last", total), corev1.ServiceTypeNodePort, map[string]string{"name": "a"}), "a")
		began := time.Now()
		for i := range changes {
			patch := fmt.Appendf(nil, `{"spec": {"selector": {"name": %q}}}`, pods[i%2].Name)
			if _, err := ns.Cluster.Client.CoreV1().Services(ns.Name).Patch(b.Context(), subject.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				b.Fatal(err)
			}
			awaitNodePort(b, subject, pods[i%2].Name)
		}
		return time.Since(began) / changes
	}
	few, many := among(20), among(2000)
	b.ReportMetric(float64(many), "ns/op")
	b.ReportMetric(float64(many)/float64(few), "2000/20")
}

// addBystander writes its endpoint itself, so that no controller is left with a queue.
func addBystander(b *testing.B, ns *rig.Namespace, name string, pod *corev1.Pod) {
	createService(b, ns, name, corev1.ServiceTypeClusterIP, nil)
	_, err := ns.Cluster.Client.DiscoveryV1().EndpointSlices(ns.Name).Create(b.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{pod.Status.PodIP}}},
		Ports:       []discoveryv1.EndpointPort{{Port: ptr.To[int32](8000)}},
	}, metav1.CreateOptions{})
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkThroughput sends one TCP stream over plain loopback, between pods on two nodes, and through a published port.
func BenchmarkThroughput(b *testing.B) {
	const size = 1 << 30
	c := rig.Start(b)
	ns := c.Namespace(b)
	sink := pinnedPod(ns, "sink", "worker", `sink, ":8000"`)
	pinnedPod(ns, "source", "worker2", "sleep")
	createService(b, ns, "sink", corev1.ServiceTypeNodePort, map[string]string{"name": "sink"})
	published := c.AwaitPublished(b, publish.NodePort, ns.Name+"/sink").Address.String()
	testenv.Eventually(b, "the sink answers", func() error {
		_, err := flood.Send(published, 1)
		return err
	})
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = flood.Sink(listener) }()

	seconds := func(took time.Duration, err error) float64 {
		if err != nil {
			b.Fatal(err)
		}
		return took.Seconds()
	}
	var loopback, pods, wayIn float64
	for b.Loop() {
		loopback += seconds(flood.Send(listener.Addr().String(), size))
		pods += seconds(time.ParseDuration(ns.Kubectl("exec", "source", "--", "toolbox", "send", sink.Status.PodIP+":8000", fmt.Sprint(size))))
		wayIn += seconds(flood.Send(published, size))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(8*size*float64(b.N)/loopback/1e9, "loopback-Gbit/s")
	b.ReportMetric(loopback/pods, "pods/loopback")
	b.ReportMetric(loopback/wayIn, "published/loopback")
}
