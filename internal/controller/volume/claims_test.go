package volume

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"
)

// parse lays each document, YAML in flow style without its outer braces, over those before.
func parse[T any](t *testing.T, documents ...string) *T {
	t.Helper()
	obj := new(T)
	for _, document := range documents {
		if err := yaml.UnmarshalStrict([]byte("{"+document+"}"), obj); err != nil {
			t.Fatal(err)
		}
	}
	return obj
}

func TestPlanClaim(t *testing.T) {
	around := Surroundings{Classes: []*storagev1.StorageClass{
		parse[storagev1.StorageClass](t, "metadata: {name: late}, provisioner: example.com/disks, volumeBindingMode: WaitForFirstConsumer"),
		parse[storagev1.StorageClass](t, "metadata: {name: manual}, provisioner: kubernetes.io/no-provisioner"),
	}}
	for name, spec := range map[string]string{
		"wide":     "capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce, ReadWriteMany]",
		"narrow":   "capacity: {storage: 2Gi}",
		"huge":     "capacity: {storage: 9Gi}",
		"delayed":  "capacity: {storage: 1Gi}, storageClassName: late",
		"reserved": "capacity: {storage: 20Gi}, claimRef: {name: vip}",
		"taken":    "capacity: {storage: 1Gi}, claimRef: {name: data, uid: earlier}",
	} {
		around.Volumes = append(around.Volumes, parse[corev1.PersistentVolume](t,
			"metadata: {name: "+name+"}, spec: {accessModes: [ReadWriteOnce]}, status: {phase: Available}", "spec: {"+spec+"}"))
	}
	const bound = "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, "
	for claim, want := range map[string]string{
		"":                                     "Binds narrow",
		"spec: {accessModes: [ReadWriteMany]}": "Binds wide",
		"metadata: {name: vip}":                "Binds reserved",
		"spec: {volumeName: huge}":             "Binds huge",
		"spec: {resources: {requests: {storage: 10Gi}}}":           "FailedBinding no persistent volumes available",
		"spec: {selector: {matchLabels: {fast: 'yes'}}}":           "FailedBinding no persistent volumes available",
		"spec: {volumeName: soon}":                                 "VolumeAwaited",
		"spec: {volumeName: taken}":                                `FailedBinding volume "taken" already bound`,
		"spec: {volumeName: delayed}":                              `VolumeMismatch Cannot bind to requested volume "delayed": storageClassName does not match`,
		"spec: {volumeName: narrow, accessModes: [ReadWriteMany]}": `VolumeMismatch Cannot bind to requested volume "narrow": incompatible accessMode`,
		"spec: {storageClassName: late}":                           "WaitForFirstConsumer",
		"spec: {storageClassName: manual}":                         "ProvisioningFailed no volume plugin matched",
		"spec: {storageClassName: typo}":                           `ProvisioningFailed storageclass.storage.k8s.io "typo" not found`,
		"metadata: {annotations: {volume.kubernetes.io/selected-node: a}}, spec: {storageClassName: late}": "ExternalProvisioning",
		bound + "spec: {volumeName: gone}":  "ClaimLost",
		bound + "spec: {volumeName: taken}": "ClaimMisbound",
	} {
		plan := PlanClaim(parse[corev1.PersistentVolumeClaim](t,
			"metadata: {name: data, uid: now}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}", claim), around)
		got := fmt.Sprintf("%s %s", plan.Reason, plan.Message)
		if plan.Volume != nil {
			got += plan.Volume.Name
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s:\ngot  %s\nwant %s", claim, got, want)
		}
	}
}
