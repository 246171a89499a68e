package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

func awaitEvent(ns *rig.Namespace, pod, pattern string) {
	ns.AwaitOutput(pattern, "get", "events", "--field-selector", "involvedObject.name="+pod, "-o", `jsonpath={range .items[*]}{.reason} x{.count} {.message}{"\n"}{end}`)
}

func awaitFile(ns *rig.Namespace, pod, path, pattern string) {
	ns.AwaitOutput(pattern, "exec", pod, "--", "toolbox", "cat", path)
}

func TestAPodWaitsForItsSourcesAndThenFollowsThem(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.OtherUsers)
	ns := rig.Shared(t).Namespace(t)
	startToolbox(ns, "app", `securityContext: {runAsUser: 1000, fsGroup: 50}, volumes: [
		{name: conf, configMap: {name: conf}}, {name: extra, secret: {secretName: extra, optional: true}},
		{name: mix, projected: {defaultMode: 0400, sources: [
			{configMap: {name: conf, items: [{key: a, path: sub/run, mode: 0755}]}},
			{downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}]}}]`,
		`args: [env, ";", echo, "password $(PASS)", ";", sleep], env: [{name: PASS, valueFrom: {secretKeyRef: {name: login, key: pass}}}],
		volumeMounts: [{name: conf, mountPath: /conf}, {name: conf, mountPath: /etc/pinned, subPath: a}, {name: extra, mountPath: /extra}, {name: mix, mountPath: /mix}]`)
	awaitEvent(ns, "app", `FailedMount x\d+ MountVolume.SetUp failed for volume "conf" : configmap "conf" not found`)
	ns.Kubectl("create", "configmap", "conf", "--from-literal=a=one", "--from-literal=b=two")
	ns.AwaitOutput("CreateContainerConfigError", "get", "pod", "app")
	awaitEvent(ns, "app", `Failed x\d+ Error: secret "login" not found`)
	ns.Kubectl("create", "secret", "generic", "login", "--from-literal=pass=hush")
	ns.AwaitOutput(`(?s)KUBERNETES_SERVICE_HOST=10\.96\.0\.1.*password hush`, "logs", "app")

	wantExec(t, ns, "app", "cat /conf/a ; cat /conf/b ; cat /etc/pinned ; ls /extra", `^onetwoone\.\.[0-9_.]+\n\.\.data$`)
	wantExec(t, ns, "app", "stat /conf/a /mix/sub/run /mix/labels /var/run/secrets/kubernetes.io/serviceaccount/token", "^0:50 644\n0:50 755\n0:50 440\n1000:50 640$")
	wantExec(t, ns, "app", "write /conf/new x", "read-only file system")

	ns.Kubectl("patch", "configmap", "conf", "-p", `{"data": {"a": "new", "b": null}}`)
	ns.Kubectl("create", "secret", "generic", "extra", "--from-literal=key=late")
	ns.Kubectl("label", "pod", "app", "tier=web")
	awaitFile(ns, "app", "/mix/labels", `^tier="web"$`)
	awaitFile(ns, "app", "/extra/key", "^late$")
	awaitFile(ns, "app", "/mix/sub/run", "^new$")
	wantExec(t, ns, "app", "cat /conf/a ; ls /conf", `^new\.\.[0-9_.]+\n\.\.data\na$`)
}

func TestEmptyDirsOutliveAContainerAndKeepToTheirSizes(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.OtherUsers)
	ns := rig.Shared(t).Namespace(t)
	startToolbox(ns, "hog", "volumes: [{name: v, emptyDir: {sizeLimit: 1Mi}}]", `args: [ignore-term, ";", fill, "2", /v/big, ";", sleep], volumeMounts: [{name: v, mountPath: /v}]`)
	before := runToolbox(ns, "app", "securityContext: {runAsUser: 1000, fsGroup: 50}, volumes: [{name: disk, emptyDir: {}}, {name: ram, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]",
		`args: [await, /disk/quit, ";", rm, /disk/quit], env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],
		volumeMounts: [{name: disk, mountPath: /disk}, {name: ram, mountPath: /ram}, {name: disk, mountPath: /own, subPathExpr: logs/$(POD)},
			{name: disk, mountPath: /look, readOnly: true}]`)
	wantExec(t, ns, "app", "write /own/f kept ; write /ram/f too ; stat /disk /disk/logs/app/f", "^0:50 2777\n1000:50 644$")
	wantExec(t, ns, "app", "fill 2 /ram/big", "no space left")
	wantExec(t, ns, "app", "write /look/f x", "read-only file system")
	_, _ = ns.Exec("app", "write", "/disk/quit") // The container may be gone before the command ends.
	after := ns.AwaitPod("app", "has restarted", func(pod *corev1.Pod) bool { return rig.Ready(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 })
	if after.Status.PodIP != before.Status.PodIP {
		t.Errorf("the address changed from %s to %s", before.Status.PodIP, after.Status.PodIP)
	}
	wantExec(t, ns, "app", "cat /own/f ; cat /ram/f", "^kepttoo$")
	ns.AwaitOutput(`^Failed Evicted Usage of EmptyDir volume "v" exceeds the limit "1Mi"`, "get", "pod", "hog", "-o", "jsonpath={.status.phase} {.status.reason} {.status.message}")
	awaitNoFiles(t, ns.Cluster, ns.AwaitPod("hog", "keeps its exit code", func(pod *corev1.Pod) bool {
		ended := pod.Status.ContainerStatuses[0].State.Terminated
		return ended != nil && ended.ExitCode == 137 && ended.Reason == "Error" // a lost record has another reason
	}))
}

func TestASubPathCannotLeaveItsVolume(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	startToolbox(ns, "app", fmt.Sprintf(`volumes: [{name: v, emptyDir: {}}],
		initContainers: [{name: i, image: %q, args: [link, %q, /v/out], volumeMounts: [{name: v, mountPath: /v}]}]`, rig.Toolbox, t.TempDir()),
		"volumeMounts: [{name: v, mountPath: /v, subPath: out}]")
	awaitEvent(ns, "app", `Error: failed to prepare subPath for volumeMount "v" of container "c": "out" leads outside the volume`)
	ns.AwaitOutput("CreateContainerConfigError", "get", "pod", "app")
}

func TestAHostPathIsTheNodesOwnAndOutlivesThePod(t *testing.T) {
	t.Parallel()
	c := rig.Shared(t)
	ns, node := c.Namespace(t), c.Node("worker")
	pod := runToolbox(ns, "app", fmt.Sprintf("nodeName: %s, volumes: [{name: v, hostPath: {path: /srv/%s}}, {name: ram, emptyDir: {medium: Memory}}]", node, ns.Name),
		"volumeMounts: [{name: v, mountPath: /v, subPath: part}, {name: ram, mountPath: /ram}]")
	wantExec(t, ns, "app", "write /v/f kept", "^$")
	ns.Kubectl("delete", "pod", "app")
	awaitNoFiles(t, c, pod)
	if data, err := os.ReadFile(filepath.Join(c.Dir().Node(node).Root(), "srv", ns.Name, "part/f")); string(data) != "kept" {
		t.Errorf("the node has %q, %v", data, err)
	}
}

func awaitNoFiles(t *testing.T, c *rig.Cluster, pod *corev1.Pod) {
	t.Helper()
	pods := filepath.Join(c.Dir().Node(pod.Spec.NodeName).Agent(), "pods")
	testenv.Eventually(t, "the files of pod "+pod.Name+" are gone", func() error {
		if _, err := os.Stat(filepath.Join(pods, string(pod.UID))); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("they are not (%v)", err)
		}
		_, err := os.Stat(pods)
		return err
	})
}

func TestClaimsLeadToTheirDirectories(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.OtherUsers)
	c := rig.Shared(t)
	ns, node := c.Namespace(t), c.Node("worker2")
	const claim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}"
	ns.Apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, storageClassName: %[1]s,
  local: {path: /mnt/%[1]s}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: local}, spec: {storageClassName: %[1]s, %[3]s}}`, ns.Name, node, claim)
	startToolbox(ns, "app", `securityContext: {runAsUser: 1000, fsGroup: 50}, volumes: [{name: local, persistentVolumeClaim: {claimName: local}},
		{name: own, ephemeral: {volumeClaimTemplate: {spec: {`+claim+`}}}}]`, "volumeMounts: [{name: local, mountPath: /local}, {name: own, mountPath: /own}]")
	awaitEvent(ns, "app", `FailedMount .* path "/mnt/`+ns.Name+`" does not exist`)
	dir := filepath.Join(c.Dir().Node(node).Root(), "mnt", ns.Name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	ns.AwaitPod("app", "is Ready", rig.Ready)
	wantExec(t, ns, "app", "write /local/f kept ; write /own/f x ; stat /local /own", "^0:50 2770\n0:0 777$")
	if data, err := os.ReadFile(dir + "/f"); string(data) != "kept" {
		t.Errorf("the node has %q, %v", data, err)
	}
}

func TestAVolumeMayBeMountedInsideAConfigMap(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	ns.Kubectl("create", "configmap", "conf", "--from-literal=a=one")
	ns.Kubectl("create", "secret", "generic", "tls", "--from-literal=key=hush")
	runToolbox(ns, "app", "volumes: [{name: conf, configMap: {name: conf}}, {name: tls, secret: {secretName: tls}}]",
		"volumeMounts: [{name: conf, mountPath: /conf}, {name: tls, mountPath: /conf/tls}, {name: tls, mountPath: /conf/pinned, subPath: key}]")
	ns.Kubectl("patch", "configmap", "conf", "-p", `{"data": {"a": "new"}}`)
	awaitFile(ns, "app", "/conf/a", "^new$")
	wantExec(t, ns, "app", "cat /conf/tls/key ; cat /conf/pinned", "^hushhush$")

	runToolbox(ns, "items", "volumes: [{name: conf, configMap: {name: conf, items: [{key: a, path: etc/a}]}}, {name: tls, secret: {secretName: tls}}]",
		"volumeMounts: [{name: conf, mountPath: /conf}, {name: tls, mountPath: /conf/etc/tls}]")
	ns.Kubectl("patch", "configmap", "conf", "-p", `{"data": {"a": "newer"}}`)
	awaitFile(ns, "items", "/conf/etc/a", "^newer$")
	wantExec(t, ns, "items", "cat /conf/etc/tls/key", "^hush$")

	// By the time that the second container starts, the first has had its mount point made.
	ns.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: part}, spec: {
		volumes: [{name: conf, configMap: {name: conf, items: [{key: a, path: etc/a}]}}, {name: dir, emptyDir: {}}],
		initContainers: [{name: i, image: %q, args: [echo], volumeMounts: [{name: conf, mountPath: /conf}, {name: dir, mountPath: /conf/etc/dir}]}],
		containers: [{name: c, image: %[1]q, volumeMounts: [{name: conf, mountPath: /part, subPath: etc}]}]}}`, rig.Toolbox)
	awaitFile(ns, "part", "/part/a", "^newer$")
}
