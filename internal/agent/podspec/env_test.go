package podspec

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"
)

// podOf takes a pod's spec in YAML, without its outer braces.
func podOf(t *testing.T, spec string) *v1.Pod {
	t.Helper()
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "shop", UID: "u", Labels: map[string]string{"app": "a"}}}
	if err := yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(spec, "\t", " ")+"}"), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

var testNode = Node{
	IP:          "10.0.0.1",
	Capacity:    v1.ResourceList{v1.ResourceMemory: resource.MustParse("10Gi")},
	Allocatable: v1.ResourceList{v1.ResourceCPU: resource.MustParse("4"), v1.ResourceMemory: resource.MustParse("8Gi")},
	Settings: Settings{
		DNS:             DNS{Cluster: "10.96.0.10", Domain: "cluster.local", Servers: []string{"10.0.0.254"}, Searches: []string{"lan"}},
		SeccompProfiles: "/profiles",
	},
}

// oneOfEach has a ConfigMap and a Secret, both named "there".
type oneOfEach struct{}

func (oneOfEach) ConfigMap(_ context.Context, name string) (*v1.ConfigMap, error) {
	if name != "there" {
		return nil, apierrors.NewNotFound(v1.Resource("configmap"), name)
	}
	return &v1.ConfigMap{Data: map[string]string{"A": "from map", "RAW": "$(A)"}}, nil
}

func (oneOfEach) Secret(_ context.Context, name string) (*v1.Secret, error) {
	if name != "there" {
		return nil, apierrors.NewNotFound(v1.Resource("secret"), name)
	}
	return &v1.Secret{Data: map[string][]byte{"KEY": []byte("hush")}}, nil
}

func environment(t *testing.T, container string, services ...*v1.Service) (*Env, error) {
	pod := podOf(t, "nodeName: node1, containers: [{name: c, "+container+"}]")
	return Environment(t.Context(), Fields{Pod: pod, PodIP: "10.1.0.2", Node: testNode}, &pod.Spec.Containers[0], oneOfEach{}, services)
}

func TestEnvironment(t *testing.T) {
	env, err := environment(t, `resources: {requests: {cpu: 250m}, limits: {memory: 64Mi}},
		envFrom: [{configMapRef: {name: there}}, {prefix: S_, secretRef: {name: there}}, {secretRef: {name: gone, optional: true}}],
		env: [{name: EARLY, value: "$(A) $(LATE)"}, {name: A, value: own}, {name: LATE, value: "$(A)"},
			{name: K, valueFrom: {secretKeyRef: {name: there, key: KEY}}},
			{name: NO_KEY, valueFrom: {configMapKeyRef: {name: there, key: x, optional: true}}},
			{name: NO_MAP, valueFrom: {configMapKeyRef: {name: gone, key: x, optional: true}}},
			{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}},
			{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
			{name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}, {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}},
			{name: MEM, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]`)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "variables", env.values, map[string]string{
		"A": "own", "RAW": "$(A)", "S_KEY": "hush", "EARLY": "from map $(LATE)", "LATE": "own", "K": "hush",
		"IP": "10.1.0.2", "HOST": "10.0.0.1", "NODE": "node1", "APP": "a", "CPU": "1", "CPUS": "4", "MEM": "64",
	})
}

func TestAMissingSourceIsNamed(t *testing.T) {
	for container, want := range map[string]string{
		"envFrom: [{configMapRef: {name: gone}}]":                               `configmap "gone" not found`,
		"env: [{name: A, valueFrom: {secretKeyRef: {name: gone, key: k}}}]":     `secret "gone" not found`,
		"env: [{name: A, valueFrom: {secretKeyRef: {name: there, key: k}}}]":    "couldn't find key k in Secret shop/there",
		"env: [{name: A, valueFrom: {configMapKeyRef: {name: there, key: k}}}]": "couldn't find key k in ConfigMap shop/there",
	} {
		_, err := environment(t, container)
		same(t, container, text(err), want)
	}
}

func TestExpand(t *testing.T) {
	env := newEnv()
	env.set("A", "1")
	env.set("B", "$(A)")
	env.set("EMPTY", "")
	for input, want := range map[string]string{
		"$(A)$(A)": "11", "$$(A)": "$(A)", "$$$(A)": "$1", "$(B)": "$(A)", "$(C)": "$(C)", "$A": "$A", "a$": "a$", "$$": "$",
		"$(A": "$(A", "$()": "$()", "$(EMPTY)x": "x", "$($(A))": "$($(A))", "$(A))": "1)", "é$é$(A)": "é$é1", "$(x $$y": "$(x $y",
	} {
		same(t, input, env.Expand(input), want)
	}
	_, err := env.ExpandPath("$(EMPTY)/$(C)/$(A)")
	same(t, "a path's error", text(err), "missing value for C, EMPTY")
}

func TestServiceVariables(t *testing.T) {
	index := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	for name, ip := range map[string]string{"default/kubernetes": "10.96.0.1", "default/far": "10.96.0.2", "shop/my-db": "10.96.0.3", "shop/headless": "None"} {
		namespace, name, _ := strings.Cut(name, "/")
		err := index.Add(&v1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec:       v1.ServiceSpec{ClusterIP: ip, Ports: []v1.ServicePort{{Name: "a-b", Port: 53, Protocol: v1.ProtocolUDP}}},
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	linked := LinkedServices(podOf(t, ""), listers.NewServiceLister(index))
	if len(linked) != 2 || linked[0].Name != "kubernetes" {
		t.Fatalf("the pod is linked to %v", linked)
	}
	same(t, "links when disabled", LinkedServices(podOf(t, "enableServiceLinks: false"), listers.NewServiceLister(index)), linked[:1])
	env, err := environment(t, `env: [{name: URL, value: "$(MY_DB_SERVICE_HOST)"}, {name: MY_DB_PORT, value: own}]`, linked[1])
	if err != nil {
		t.Fatal(err)
	}
	same(t, "variables", env.values, map[string]string{
		"URL": "10.96.0.3", "MY_DB_PORT": "own", "MY_DB_SERVICE_HOST": "10.96.0.3", "MY_DB_SERVICE_PORT": "53", "MY_DB_SERVICE_PORT_A_B": "53",
		"MY_DB_PORT_53_UDP": "udp://10.96.0.3:53", "MY_DB_PORT_53_UDP_PROTO": "udp", "MY_DB_PORT_53_UDP_PORT": "53", "MY_DB_PORT_53_UDP_ADDR": "10.96.0.3",
	})
}
