package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

func TestEachHostFieldSharesOneNamespaceWithTheNodeAndNoneWithTheMachine(t *testing.T) {
	t.Parallel()
	c := rig.Shared(t)
	ns, node := c.Namespace(t), c.Node("worker")
	keeper := c.PID(t, "keeper", node)
	for kind, field := range map[string]string{"pid": "hostPID", "ipc": "hostIPC", "net": "hostNetwork"} {
		pod := runToolbox(ns, kind, fmt.Sprintf("nodeName: %s, %s: true", node, field), "")
		if (pod.Status.PodIP == pod.Status.HostIP) != (kind == "net") {
			t.Errorf("with %s, the pod is at %s and its node at %s", field, pod.Status.PodIP, pod.Status.HostIP)
		}
		for _, other := range []string{"pid", "ipc", "net"} {
			pods, podErr := ns.Exec(kind, "readlink", "/proc/self/ns/"+other)
			nodes, nodeErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", keeper, other))
			machines, machineErr := os.Readlink("/proc/self/ns/" + other)
			if podErr != nil || nodeErr != nil || machineErr != nil || (pods == nodes) != (other == kind) || pods == machines {
				t.Errorf("with %s, the pod has %s (%v), the node %s (%v), and the machine %s (%v)", field, pods, podErr, nodes, nodeErr, machines, machineErr)
			}
		}
	}
	wantExec(t, ns, "net", "hostname", "^"+node+"$")
	wantExec(t, ns, "pid", "ps", " part agent ")
	wantExec(t, ns, "pid", "ls /proc/1/root", "permission denied")

	runToolbox(ns, "ipc2", "hostIPC: true, nodeName: "+node, "")
	wantExec(t, ns, "ipc", "write /dev/shm/"+ns.Name+" hello", "^$")
	wantExec(t, ns, "ipc2", "cat /dev/shm/"+ns.Name, "^hello$")
	wantExec(t, ns, "net", "ls /dev/shm", "^$")
	if _, err := os.Stat("/dev/shm/" + ns.Name); err == nil {
		t.Error("hostIPC reached the machine's /dev/shm")
	}

	// With no PID namespace of its own to end, what a container started must still go with it.
	startToolbox(ns, "parent", "hostPID: true, restartPolicy: Never, nodeName: "+node, `args: [background, sleep, 77h, ";", await, /tmp/end]`)
	ns.AwaitPod("parent", "is Ready", rig.Ready)
	ns.AwaitOutput("(?m)sleep 77h$", "exec", "pid", "--", "toolbox", "ps")
	_, _ = ns.Exec("parent", "write", "/tmp/end") // it may end with the container
	testenv.Eventually(t, "the child is gone", func() error {
		if out, err := ns.Exec("pid", "ps"); err != nil || strings.Contains(out, "77h") {
			return fmt.Errorf("%s (%v)", out, err)
		}
		return nil
	})
}

func TestAHostPathOfDevHasTheMachinesDevicesAndNotItsDirectory(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	const volumes = "volumes: [{name: all, hostPath: {path: /dev}}, {name: one, hostPath: {path: /dev/full, type: CharDevice}}]"
	runToolbox(ns, "over", volumes, "tty: true, stdin: true, volumeMounts: [{name: all, mountPath: /dev}]")
	wantExec(t, ns, "over", "write /dev/null x ; write /dev/shm/x x ; ls /dev/pts", "(?m)^0$", "ptmx")
	wantExec(t, ns, "over", "write /dev/"+ns.Name+" x", "^$")
	if _, err := os.Stat("/dev/" + ns.Name); err == nil {
		t.Error("the pod wrote in the machine's /dev")
	}
	runToolbox(ns, "beside", volumes, "volumeMounts: [{name: all, mountPath: /dev, readOnly: true}, {name: all, mountPath: /host/dev}, {name: one, mountPath: /full}]")
	wantExec(t, ns, "beside", "write /full x", "no space left")
	wantExec(t, ns, "beside", "write /host/dev/full x", "no space left")
}

func TestAnImageCannotPassForNonRootByAnIDThatWraps(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	loadToolboxWith(t, ns.Cluster, "wraps:1", "4294967296", it.File("etc/passwd", "app:x:4294967296:0:::\n"))
	ns.Apply("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {securityContext: {runAsNonRoot: true}, containers: [{name: c, image: 'wraps:1', args: [id]}]}}")
	ns.AwaitOutput("out of range", "get", "pod", "p", "-o", "jsonpath={..waiting.message}")
}
