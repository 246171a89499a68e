package integration

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func (s stage) claim(name, size, fields string) {
	s.t.Helper()
	s.put("persistentvolumeclaims/"+name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}, %s}", size, fields)
}

func (s stage) volume(name, size, fields string) {
	s.t.Helper()
	s.put("persistentvolumes/"+name, "spec: {accessModes: [ReadWriteOnce], capacity: {storage: %s}, %s}", size, fields)
	s.await("persistentvolumes/"+name, "{.status.phase}", "Available|Bound")
}

// awaitBound returns the claim's volume.
func (s stage) awaitBound(claim, pattern string) string {
	s.t.Helper()
	s.await("persistentvolumeclaims/"+claim, "{.status.phase} {.spec.volumeName} {.status.capacity.storage}", "^Bound "+pattern)
	return "persistentvolumes/" + s.read("persistentvolumeclaims/"+claim, "{.spec.volumeName}")
}

func mounting(claim string) string {
	return "volumes: [{name: v, persistentVolumeClaim: {claimName: " + claim + "}}]"
}

func TestVolumesMadeByHandAreBoundProtectedAndReclaimed(t *testing.T) {
	s := newStage(t, noTimers)
	s.node("a")
	s.volume("large", "5Gi", "hostPath: {path: /data}, persistentVolumeReclaimPolicy: Delete")
	s.volume("small", "2Gi", "hostPath: {path: /small}")
	for _, claim := range [][2]string{{"one", "small 2Gi"}, {"two", "large 5Gi"}} {
		s.claim(claim[0], "1Gi", "storageClassName: ''")
		s.awaitBound(claim[0], claim[1])
	}
	s.claim("three", "1Gi", "storageClassName: ''")
	s.awaitEvent("three", "FailedBinding: no persistent volumes available")
	s.pod("late", "0", mounting("three"))
	s.awaitUnschedulable("late", "pod has unbound immediate PersistentVolumeClaims")

	s.pod("user", "0", mounting("one"))
	s.awaitOn("user", "a")
	s.remove("persistentvolumeclaims/one")
	s.remove("persistentvolumeclaims/two")
	s.await("persistentvolumes/large", "{.status.phase}: {.status.message}", "^Failed: host_path deleter only supports")
	s.want("persistentvolumeclaims/one", "{.status.phase}", "Bound")
	s.remove("pods/user")
	s.awaitGone("persistentvolumeclaims/one")
	s.await("persistentvolumes/small", "{.status.phase}", "^Released$")

	s.patch("persistentvolumes/small", "spec: {claimRef: null}")
	s.awaitBound("three", "small")
	s.awaitOn("late", "a")
	s.remove("persistentvolumes/small")
	s.remove("persistentvolumes/large")
	s.awaitGone("persistentvolumes/large")
	s.want("persistentvolumes/small", "{.status.phase}", "Bound")
	s.patch("persistentvolumes/small", "metadata: {finalizers: null}")
	s.await("persistentvolumeclaims/three", "{.status.phase}", "^Lost$")
}

func TestALocalVolumeDrawsItsFirstConsumer(t *testing.T) {
	s := newStage(t, noTimers)
	s.node("a")
	s.node("b")
	s.put("storageclasses/local", "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer")
	s.claim("data", "1Gi", "storageClassName: local")
	s.awaitEvent("data", "WaitForFirstConsumer")
	s.pod("db", "0", mounting("data"))
	s.awaitUnschedulable("db", `2 node\(s\) didn't find available persistent volumes to bind`)
	s.volume("disk", "1Gi", `storageClassName: local, local: {path: /disk},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]}]}}`)
	s.awaitOn("db", "b")
	s.awaitBound("data", "disk")
}

func TestAProvisionerCanSendAPodBackForAnotherNode(t *testing.T) {
	s := newStage(t, noTimers)
	s.node("a")
	s.node("b")
	const selected = `{.metadata.annotations.volume\.kubernetes\.io/selected-node}`
	s.put("storageclasses/outside", "provisioner: example.com/disks, volumeBindingMode: WaitForFirstConsumer")
	s.claim("data", "1Gi", "storageClassName: outside")
	s.pod("db", "0", mounting("data"))
	s.await("persistentvolumeclaims/data", selected, "^a$")
	s.awaitEvent("data", "ExternalProvisioning")
	s.patch("nodes/a", "spec: {unschedulable: true}")
	s.await("nodes/a", nodeTaints, "unschedulable")
	s.patch("persistentvolumeclaims/data", "metadata: {annotations: {volume.kubernetes.io/selected-node: null}}")
	s.await("persistentvolumeclaims/data", selected, "^b$")
	s.want("pods/db", "{.spec.nodeName}", "")
	s.volume("made", "1Gi", "storageClassName: outside, hostPath: {path: /made}, claimRef: {namespace: default, name: data}")
	s.awaitOn("db", "b")
}

func TestBuiltInClasses(t *testing.T) {
	s := newStage(t, noTimers)
	s.node("a")
	s.await("storageclasses", "{.items[*].metadata.name}", "^shared standard$")
	s.pod("scratch", "0", "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]")
	s.awaitOn("scratch", "a")
	volume := s.awaitBound("scratch-tmp", "pvc-")
	s.want(volume, "{.spec.storageClassName} {.spec.nodeAffinity..values[0]}", "standard a")
	s.remove("pods/scratch")
	s.awaitGone(volume)

	// The volume is deleted before its claim, and its directory must still go.
	s.claim("common", "1Gi", "storageClassName: shared")
	volume = s.awaitBound("common", "pvc-")
	dir := filepath.Join(s.Dir.SharedVolumes(), filepath.Base(s.read(volume, "{.spec.hostPath.path}")))
	check(t, os.MkdirAll(filepath.Join(dir, "data"), 0o700))
	s.volume("impostor", "1Gi", "hostPath: {path: /var/shared-volumes/"+filepath.Base(dir)+"}, persistentVolumeReclaimPolicy: Delete")
	s.patch("persistentvolumes/impostor", "metadata: {annotations: {pv.kubernetes.io/provisioned-by: coracle.dev/shared}}, spec: {claimRef: {namespace: default, name: gone, uid: gone}}")
	s.awaitEvent("impostor", "VolumeFailedDelete: volume impostor is not a directory that was provisioned")
	s.remove(volume)
	must(os.Stat(dir))(t)
	s.remove("persistentvolumeclaims/common")
	s.awaitGone(volume)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the directory remains: %v", err)
	}

	s.claim("raw", "1Gi", "storageClassName: shared, volumeMode: Block")
	s.awaitEvent("raw", "ProvisioningFailed: .* does not support block volume provisioning")

	s.remove("storageclasses/standard")
	s.restart(t)
	s.claim("early", "1Gi", "")
	s.awaitEvent("early", "no storage class is set")
	s.patch("storageclasses/shared", "metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}")
	s.awaitBound("early", "pvc-")
	s.want("storageclasses", "{.items[*].metadata.name}", "shared")
}
