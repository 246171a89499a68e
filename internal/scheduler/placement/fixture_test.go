package placement

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

type objects = []metav1.Object

// parse reads YAML in flow style without its outer braces. Later documents are laid over earlier ones.
func parse[T any](documents ...string) *T {
	obj := new(T)
	for _, document := range documents {
		if err := yaml.UnmarshalStrict([]byte("{"+document+"}"), obj); err != nil {
			panic(fmt.Errorf("%s: %w", document, err))
		}
	}
	return obj
}

// newNode has 4 CPUs and 8Gi. A name such as a1 puts it in zone a.
func newNode(name string, more ...string) *corev1.Node {
	node := parse[corev1.Node](append([]string{fmt.Sprintf(
		"metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s}}, status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}", name)}, more...)...)
	if zone := strings.TrimRight(name, "0123456789"); zone != name {
		node.Labels[corev1.LabelTopologyZone] = zone
	}
	return node
}

// newPod is labelled app=web if its name is such as web-1.
func newPod(name, spec string, more ...string) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	pod := parse[corev1.Pod](append([]string{fmt.Sprintf("metadata: {name: %s, namespace: ns, labels: {app: %s}}, spec: {%s}", name, app, spec)}, more...)...)
	pod.UID = types.UID(name)
	if len(pod.Spec.Containers) == 0 {
		pod.Spec.Containers = []corev1.Container{{Name: "main"}}
	}
	return pod
}

func needs(requests string) string {
	return "containers: [{name: main, resources: {requests: {" + requests + "}}}]"
}

func matching(app, topologyKey string) string {
	return fmt.Sprintf("topologyKey: %s, labelSelector: {matchLabels: {app: %s}}", topologyKey, app)
}

func required(kind, terms string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: %s}}", kind, terms)
}

func preferred(kind, terms string) string {
	return fmt.Sprintf("affinity: {%s: {preferredDuringSchedulingIgnoredDuringExecution: %s}}", kind, terms)
}

const (
	host = corev1.LabelHostname
	zone = corev1.LabelTopologyZone
)

func mounts(claims ...string) string {
	var volumes []string
	for _, claim := range claims {
		volumes = append(volumes, fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}}", claim))
	}
	return "volumes: [" + strings.Join(volumes, ", ") + "]"
}

func newClaim(name string, more ...string) *corev1.PersistentVolumeClaim {
	return parse[corev1.PersistentVolumeClaim](append([]string{"metadata: {namespace: ns, name: " + name +
		"}, spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"}, more...)...)
}

func boundTo(volume string) string {
	return "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: " + volume + "}"
}

func newVolume(name, size, node string) *corev1.PersistentVolume {
	return parse[corev1.PersistentVolume](fmt.Sprintf(`metadata: {name: %s}, status: {phase: Available},
		spec: {storageClassName: late, accessModes: [ReadWriteOnce], capacity: {storage: %s},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}`, name, size, host, node))
}

func lateClass(provisioner string, more ...string) *storagev1.StorageClass {
	return parse[storagev1.StorageClass](append(more, "metadata: {name: late}, volumeBindingMode: WaitForFirstConsumer, provisioner: "+provisioner)...)
}

func newBudget(app string, allowed int) *policyv1.PodDisruptionBudget {
	return parse[policyv1.PodDisruptionBudget](fmt.Sprintf(
		"metadata: {name: %s, namespace: ns}, spec: {selector: {matchLabels: {app: %[1]s}}}, status: {disruptionsAllowed: %d}", app, allowed))
}
