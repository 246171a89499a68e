package integration

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/testenv"
)

func TestAdmissionEquipsAPod(t *testing.T) {
	admin := newAdmin(t)
	plain := admin.create("v1 Pod plain", "spec: {"+oneContainer+"}")
	admin.want(plain, "{.spec.serviceAccountName} {.spec.priority} {.spec.preemptionPolicy} {.spec.tolerations[*].tolerationSeconds}", "default 0 PreemptLowerPriority 300 300")
	admin.want(plain, "{.spec.containers[0].volumeMounts[0].mountPath} {.spec.volumes[0].projected.sources[1].configMap.name}",
		"/var/run/secrets/kubernetes.io/serviceaccount kube-root-ca.crt")

	admin.create("v1 ServiceAccount quiet", "automountServiceAccountToken: false, imagePullSecrets: [{name: registry}]")
	admin.create("scheduling.k8s.io/v1 PriorityClass usual", "value: 7, globalDefault: true")
	admin.create("node.k8s.io/v1 RuntimeClass heavy", "handler: runc, overhead: {podFixed: {cpu: 10m}}, scheduling: {nodeSelector: {size: big}}")
	admin.want(admin.create("v1 Pod custom", "spec: {serviceAccountName: quiet, runtimeClassName: heavy, tolerations: [{operator: Exists}], "+oneContainer+"}"),
		"{.spec.volumes}|{.spec.imagePullSecrets[0].name} {.spec.priorityClassName} {.spec.priority} {.spec.overhead.cpu} {.spec.nodeSelector.size}|{.spec.tolerations[*].key}",
		"|registry usual 7 10m big|")

	admin.refused("scheduling.k8s.io/v1 PriorityClass other", "value: 8, globalDefault: true", "PriorityClass usual is already marked as default")
	for field, message := range map[string]string{
		"serviceAccountName: none": `serviceaccount "none" not found`,
		"priorityClassName: none":  "no PriorityClass with name none was found",
		"priority: 9":              "the integer value of priority (9) must not be provided in pod spec; priority admission controller computed 7",
		"runtimeClassName: none":   `pod rejected: RuntimeClass "none" not found`,
		"overhead: {cpu: 1}":       "Pod Overhead set without corresponding RuntimeClass",
		"runtimeClassName: heavy, nodeSelector: {size: small}": "conflict: runtimeClass.scheduling.nodeSelector[size] = big",
	} {
		admin.refused("v1 Pod bad", "spec: {"+field+", "+oneContainer+"}", message)
	}
}

func TestAdmissionFillsInDefaultClasses(t *testing.T) {
	admin := newAdmin(t)
	admin.create("networking.k8s.io/v1 IngressClass door",
		"metadata: {annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}, spec: {controller: example.com/door}")
	admin.want(admin.create("networking.k8s.io/v1 Ingress in", "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}"), "{.spec.ingressClassName}", "door")

	admin.await("storage.k8s.io/v1 StorageClass standard", "{.metadata.name}", "standard")
	admin.create("storage.k8s.io/v1 StorageClass newer", "metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}, provisioner: example.com/none")
	const size = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	admin.want(admin.create("v1 PersistentVolumeClaim a", "spec: {"+size+"}"), "{.spec.storageClassName} {.metadata.finalizers[*]}", "newer kubernetes.io/pvc-protection")
	admin.want(admin.create("v1 PersistentVolumeClaim b", "spec: {storageClassName: '', "+size+"}"), "{.spec.storageClassName}", "")
}

func TestLimitRangeDefaultsAndBounds(t *testing.T) {
	admin := newAdmin(t)
	admin.create("v1 LimitRange bounds", `spec: {limits: [
		{type: Container, min: {cpu: 100m}, max: {cpu: 1}, default: {cpu: 400m}, defaultRequest: {cpu: 200m}, maxLimitRequestRatio: {cpu: 4}},
		{type: Pod, max: {cpu: 1500m}}, {type: PersistentVolumeClaim, max: {storage: 1Gi}}]}`)
	admin.want(admin.create("v1 Pod plain", "spec: {"+oneContainer+"}"),
		`{.spec.containers[0].resources.requests.cpu} {.spec.containers[0].resources.limits.cpu} {.metadata.annotations.kubernetes\.io/limit-ranger}`,
		"200m 400m LimitRanger plugin set: cpu request for container c; cpu limit for container c")
	for resources, message := range map[string]string{
		"limits: {cpu: 2}":                        "maximum cpu usage per Container is 1, but limit is 2",
		"limits: {cpu: 50m}":                      "minimum cpu usage per Container is 100m, but request is 50m",
		"limits: {cpu: 1}, requests: {cpu: 100m}": "cpu max limit to request ratio per Container is 4, but provided ratio is 10.000000",
		"limits: {cpu: 800m}":                     "maximum cpu usage per Pod is 1500m, but limit is 1600m",
	} {
		admin.refused("v1 Pod bad", fmt.Sprintf("spec: {containers: [{name: a, image: i, resources: {%s}}, {name: b, image: i, resources: {%[1]s}}]}", resources), message)
	}
	admin.refused("v1 PersistentVolumeClaim big", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}",
		"maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi")
}

func TestQuotaChargesAndFrees(t *testing.T) {
	admin := newAdmin(t)
	const quota = "v1 ResourceQuota small"
	admin.create(quota, "spec: {hard: {requests.cpu: 1, services.nodeports: 1, count/podtemplates: 0}}")
	admin.create("v1 ResourceQuota lazy", "spec: {hard: {pods: 0}, scopes: [Terminating]}")
	admin.await(quota, `{.status.used.requests\.cpu} {.status.used.count/podtemplates}`, "0 0")
	admin.await("v1 ResourceQuota lazy", "{.status.used.pods}", "0")
	admin.enforce(quota)
	const pod = "spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 600m}}}]}"
	admin.refused("v1 Pod silent", "spec: {"+oneContainer+"}", "failed quota: small: must specify requests.cpu for: c")
	admin.refused("v1 Pod brief", "spec: {activeDeadlineSeconds: 9, containers: [{name: c, image: i, resources: {requests: {cpu: 1m}}}]}", "exceeded quota: lazy")
	admin.refused("v1 PodTemplate any", "template: {spec: {"+oneContainer+"}}", "exceeded quota: small, requested: count/podtemplates=1")
	admin.refused("v1 Service wide", "spec: {type: NodePort, ports: [{name: a, port: 1}, {name: b, port: 2}]}", "requested: services.nodeports=2")
	admin.create("v1 Pod first", pod)
	admin.refused("v1 Pod second", pod, "exceeded quota: small, requested: requests.cpu=600m, used: requests.cpu=600m, limited: requests.cpu=1")
	must(admin.patch("v1 Pod first", "status: {phase: Succeeded}", "status"))(t)
	testenv.Eventually(t, "a finished pod's share is free", func() error { _, err := admin.try("v1 Pod second", pod); return err })

	// The charge for a write that fails after admission is refunded.
	admin.create("v1 ResourceQuota maps", "spec: {hard: {configmaps: 5}}")
	admin.await("v1 ResourceQuota maps", "{.status.used.configmaps}", "1")
	admin.refused("v1 ConfigMap kube-root-ca.crt", "", "already exists")
	admin.await("v1 ResourceQuota maps", "{.status.used.configmaps}", "1")
}

// enforce returns once admission knows every count of a quota that a client has seen. As upstream, it learns of
// one a moment after a reader can. The answer to a write of any quota waits for that cache.
func (u *apiUser) enforce(quota string) {
	u.t.Helper()
	must(u.patch(quota, "metadata: {labels: {counted: seen}}"))(u.t)
}

func TestQuotaHoldsUnderConcurrentWrites(t *testing.T) {
	admin := newAdmin(t)
	admin.create("v1 ResourceQuota few", "spec: {hard: {secrets: 5}}")
	admin.await("v1 ResourceQuota few", "{.status.used.secrets}", "0")
	admin.enforce("v1 ResourceQuota few")
	var created atomic.Int32
	var writers sync.WaitGroup
	for range 30 {
		writers.Go(func() {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "s"}}
			if _, err := admin.CoreV1().Secrets(admin.namespace).Create(t.Context(), secret, metav1.CreateOptions{}); err == nil {
				created.Add(1)
			}
		})
	}
	writers.Wait()
	if created.Load() != 5 {
		t.Errorf("a quota of 5 let in %d", created.Load())
	}
}

func TestPodSecurityEnforcesAndWarns(t *testing.T) {
	admin := newAdmin(t)
	namespace := "v1 Namespace " + admin.namespace
	_, err := admin.patch(namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: strict}}")
	wantRefusal(t, err, "must be one of privileged, baseline, restricted")
	must(admin.patch(namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/warn: restricted}}"))(t)
	admin.refused("v1 Pod host", "spec: {hostPID: true, "+oneContainer+"}", `pods "host" is forbidden: violates PodSecurity "baseline:latest": host namespaces`)
	admin.create("v1 Pod plain", "spec: {"+oneContainer+"}")
	admin.wantWarning(`would violate PodSecurity "restricted:latest"`)
}

func TestNothingNewEntersAMissingOrTerminatingNamespace(t *testing.T) {
	admin := newAdmin(t)
	namespace := "v1 Namespace " + admin.namespace
	admin.create("v1 ConfigMap held", "metadata: {finalizers: [example.com/hold]}")
	check(t, admin.delete(namespace))
	admin.want(must(admin.get(namespace))(t), "{.status.phase}", "Terminating")
	admin.refused("v1 ConfigMap late", "", "because it is being terminated")
	must(admin.patch("v1 ConfigMap held", "metadata: {finalizers: []}"))(t)
	admin.awaitGone(namespace)
	admin.awaitRefused("v1 ConfigMap later", "", fmt.Sprintf("namespaces %q not found", admin.namespace))
}

func TestWhatIsNotActedOnEarnsAWarning(t *testing.T) {
	admin := newAdmin(t)
	admin.create("networking.k8s.io/v1 ServiceCIDR more", "spec: {cidrs: [10.97.0.0/24]}")
	admin.wantWarning("ServiceCIDR: stored, but Coracle does not act on it")
}
