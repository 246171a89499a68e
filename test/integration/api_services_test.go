package integration

import (
	"fmt"
	"net/netip"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
)

func TestClusterIPsStayDistinctUnderConcurrencyAndRestart(t *testing.T) {
	t.Parallel()
	// 30 addresses, of which the API server and DNS have two.
	c := startCluster(t, func(c *spec.Cluster) { c.Network.Services = netip.MustParsePrefix("10.96.0.0/27") })
	admin := (&apiUser{t: t, cluster: c, namespace: metav1.NamespaceSystem}).with(c.Config)
	admin.await("v1 Service kube-dns", "{.spec.clusterIP}", "10.96.0.10")
	for round, attempts := range []int{20, 20} {
		var writers sync.WaitGroup
		for i := range attempts {
			writers.Go(func() {
				_, err := c.CoreV1().Services(admin.namespace).Create(t.Context(), &corev1.Service{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("s%d-%d", round, i)},
					Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80}}},
				}, metav1.CreateOptions{})
				if err != nil {
					wantRefusal(t, err, "failed to allocate a serviceIP: range is full")
				}
			})
		}
		writers.Wait()
		c.restart(t)
	}
	services := must(c.CoreV1().Services("").List(t.Context(), metav1.ListOptions{}))(t).Items
	ips, ports := map[string]bool{}, map[int32]bool{}
	for _, service := range services {
		ips[service.Spec.ClusterIP], ports[service.Spec.Ports[0].NodePort] = true, true
	}
	if len(services) != 30 || len(ips) != 30 || len(ports) != 28+1 {
		t.Errorf("%d Services have %d addresses and %d node ports", len(services), len(ips), len(ports)-1)
	}
}

func TestServiceNumbersAreKeptAndFreed(t *testing.T) {
	admin := newAdmin(t)
	const fixed = "spec: {type: NodePort, clusterIP: 10.96.0.50, ports: [{port: 80, nodePort: 30050}]}"
	// Neither a dry run nor a refused write keeps what it asked for.
	client, obj := admin.parse("v1 Service dry", fixed)
	must(client.Create(t.Context(), obj, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))(t)
	admin.refused("v1 Service Bad_Name", fixed, "metadata.name")
	admin.create("v1 Service a", fixed)
	admin.refused("v1 Service a", fixed, "already exists")

	for spec, message := range map[string]string{
		"clusterIP: 10.96.0.50, ports: [{port: 80}]":            "failed to allocate IP 10.96.0.50: provided IP is already allocated",
		"clusterIP: 10.97.0.1, ports: [{port: 80}]":             "The range of valid IPs is 10.96.0.0/16",
		"type: NodePort, ports: [{port: 80, nodePort: 30050}]":  "spec.ports[0].nodePort: Invalid value: 30050: provided port is already allocated",
		"type: NodePort, ports: [{port: 80, nodePort: 80}]":     "The range of valid ports is 30000-32767",
		"ipFamilyPolicy: RequireDualStack, ports: [{port: 80}]": "this cluster is not configured for dual-stack services",
	} {
		admin.refused("v1 Service b", "spec: {"+spec+"}", message)
	}

	_, obj = admin.parse("v1 Service a", "spec: {type: NodePort, ports: [{port: 81}]}")
	admin.want(must(client.Update(t.Context(), obj, metav1.UpdateOptions{}))(t), "{.spec.clusterIPs[*]} {.spec.ipFamilies[*]} {.spec.ports[0].nodePort}", "10.96.0.50 IPv4 30050")
	must(admin.patch("v1 Service a", "spec: {type: ExternalName, externalName: example.com}"))(t)
	admin.create("v1 Service b", "metadata: {finalizers: [example.com/hold]}, "+fixed)
	check(t, admin.delete("v1 Service b"))
	admin.refused("v1 Service c", fixed, "already allocated")
	must(admin.patch("v1 Service b", "metadata: {finalizers: []}"))(t)
	admin.create("v1 Service c", fixed)

	admin.create("v1 Service d", "spec: {ports: [{port: 80}]}")
	must(admin.patch("v1 Service d", "spec: {type: NodePort, ports: [{port: 80, nodePort: 30051}]}"))(t)
	admin.refused("v1 Service e", "spec: {type: NodePort, ports: [{port: 80, nodePort: 30051}]}", "already allocated")

	both := admin.create("v1 Service both", "spec: {type: NodePort, ports: [{name: t, port: 53}, {name: u, port: 53, protocol: UDP}]}")
	admin.want(both, "{.spec.ports[1].nodePort}", admin.read(both, "{.spec.ports[0].nodePort}"))
}
