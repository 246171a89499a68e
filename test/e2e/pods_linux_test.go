package e2e

import (
	"encoding/json"
	"fmt"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/test/rig"
)

func TestContainersShareTheirPodsNameAndLocalhost(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	startToolbox(ns, "task", fmt.Sprintf(`restartPolicy: Never, hostname: box, subdomain: sub, hostAliases: [{ip: 127.0.0.1, hostnames: [me.test]}],
		dnsConfig: {options: [{name: ndots, value: "2"}]},
		initContainers: [{name: side, image: %q, args: [serve, ":80"], restartPolicy: Always, startupProbe: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 99}}]`, rig.Toolbox),
		`args: [get, "http://me.test", ";", cat, /etc/resolv.conf, ";", cat, /etc/hosts, ";", write, /dev/termination-log, all, done]`)
	ns.AwaitOutput("^Succeeded all done$", "get", "pod", "task", "-o", "jsonpath={.status.phase} {.status.containerStatuses[0].state.terminated.message}")
	ns.AwaitOutput(`(?s)^box\n.*options ndots:2.*\tbox\.sub\.`+ns.Name+`\.svc\.cluster\.local\tbox\n`, "logs", "task", "-c", "c")
}

func TestProbesAreCountedInEventsAndKeptOnRecord(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	pod := runToolbox(ns, "web", "", `args: [write, /tmp/alive, ";", serve, ":80"], ports: [{name: http, containerPort: 80}],
		startupProbe: {httpGet: {port: http}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 99},
		readinessProbe: {httpGet: {port: http}, periodSeconds: 1, timeoutSeconds: 30},
		livenessProbe: {exec: {command: [toolbox, cat, $(FILE)]}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 2}, env: [{name: FILE, value: /tmp/alive}]`)
	_, _ = ns.Exec("web", "rm", "/tmp/alive") // The container may be gone before the command ends.
	ns.AwaitPod("web", "has restarted", func(pod *corev1.Pod) bool { return rig.Ready(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 })
	awaitEvent(ns, "web", "Unhealthy x2 Liveness probe failed: cat /tmp/alive")
	awaitEvent(ns, "web", "Killing x1 Container c failed liveness probe, will be restarted")

	var records []probe.Record
	text := ns.Kubectl("get", "--raw", fmt.Sprintf("/api/v1/nodes/%s/proxy/probes/%s/web", pod.Spec.NodeName, ns.Name))
	if err := json.Unmarshal([]byte(text), &records); err != nil || len(records) != 3 {
		t.Fatalf("the record is %s (%v)", text, err)
	}
	if startup, liveness := records[0], records[1]; !startup.NextDue.IsZero() || liveness.NextDue.IsZero() || liveness.Totals.Failed != 2 {
		t.Errorf("the record is %s", text)
	}
}

func TestHooksAndTheGracePeriod(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	startToolbox(ns, "broken", "restartPolicy: Never", `lifecycle: {postStart: {exec: {command: [toolbox, exit, "1"]}}}`)
	runToolbox(ns, "deaf", "terminationGracePeriodSeconds: 3600", `args: [ignore-term, ";", write, /tmp/deaf, ";", sleep], lifecycle: {
		postStart: {exec: {command: [toolbox, await, /tmp/deaf, ";", write, /tmp/began, "yes"]}},
		preStop: {exec: {command: [toolbox, write, /dev/termination-log, goodbye]}}}`)
	wantExec(t, ns, "deaf", "cat /tmp/began", "^yes$")
	ns.Kubectl("patch", "pod", "deaf", "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	ns.Kubectl("delete", "pod", "deaf", "--wait=false")
	ns.AwaitOutput("ignoring SIGTERM", "logs", "deaf")
	ns.Kubectl("delete", "pod", "deaf", "--wait=false", "--force", "--grace-period=0")
	ns.AwaitOutput("^Failed 137 goodbye$", "get", "pod", "deaf", "-o",
		"jsonpath={.status.phase} {.status.containerStatuses[0].state.terminated.exitCode} {.status.containerStatuses[0].state.terminated.message}")
	ns.Kubectl("patch", "pod", "deaf", "-p", `{"metadata": {"finalizers": null}}`)
	awaitEvent(ns, "broken", "FailedPostStartHook x1 PostStartHook failed")
	awaitEvent(ns, "broken", "Killing x1 FailedPostStartHook")
}

func TestHTTPAndSleepHooks(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	const serving = `args: [serve-logged, ":8080"], ports: [{name: web, containerPort: 8080}], readinessProbe: {tcpSocket: {port: web}, periodSeconds: 1}`
	// A postStart hook races its own container's server, so this one calls a sidecar that is known to listen.
	runToolbox(ns, "called", `initContainers: [{name: side, image: "`+rig.Toolbox+`", restartPolicy: Always,
		args: [serve-logged, ":9090"], startupProbe: {tcpSocket: {port: 9090}, periodSeconds: 1, failureThreshold: 120}}]`,
		serving+`, lifecycle: {postStart: {httpGet: {port: 9090, path: /hello}}, preStop: {httpGet: {port: web, path: /goodbye}}}`)
	ns.AwaitOutput("GET /hello", "logs", "called", "-c", "side")
	ns.Kubectl("patch", "pod", "called", "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	ns.Kubectl("delete", "pod", "called", "--wait=false")
	ns.AwaitOutput("GET /goodbye", "logs", "called", "-c", "c")
	ns.Kubectl("patch", "pod", "called", "-p", `{"metadata": {"finalizers": null}}`)

	startToolbox(ns, "refused", "restartPolicy: Never", "lifecycle: {postStart: {httpGet: {port: 9}}}")
	awaitEvent(ns, "refused", "FailedPostStartHook x1")

	// The toolbox ends at once on SIGTERM, so it can answer only while the hook holds the signal back.
	runToolbox(ns, "lingering", "terminationGracePeriodSeconds: 3600", serving+", lifecycle: {preStop: {sleep: {seconds: 3600}}}")
	ns.Kubectl("delete", "pod", "lingering", "--wait=false")
	awaitEvent(ns, "lingering", "Killing x1")
	wantExec(t, ns, "lingering", "sleep 1s ; get http://localhost:8080", "^lingering$")
	ns.Kubectl("delete", "pod", "lingering", "--grace-period=1")
}

func TestAMissingImageOrCommandIsNamedAndMendedByAnEdit(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	startToolbox(ns, "nocmd", "restartPolicy: Never", "command: [/nope]")
	ns.Kubectl("run", "typo", "--image", "toolbox:no-such-tag")
	ns.AwaitOutput("ErrImagePull|ImagePullBackOff", "get", "pod", "typo")
	ns.Kubectl("set", "image", "pod/typo", "typo="+rig.Toolbox)
	ns.AwaitPod("typo", "is Ready", rig.Ready)
	ns.AwaitOutput("0/1 +StartError", "get", "pod", "nocmd")
	awaitEvent(ns, "nocmd", `Failed x1 Error: .*"/nope"`)
}

func TestANewAgentAdoptsPodsAndAShutdownEndsThem(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--workers", "1")
	ns, node := c.Namespace(t), c.Node("worker")
	ns.Kubectl("create", "configmap", "conf", "--from-literal=a=one")
	kept := runToolbox(ns, "kept", "volumes: [{name: conf, configMap: {name: conf}}, {name: ram, emptyDir: {medium: Memory}}]",
		`args: [write, /ram/f, kept, ";", sleep], volumeMounts: [{name: conf, mountPath: /conf}, {name: ram, mountPath: /ram}],
		readinessProbe: {exec: {command: [toolbox, cat, /ram/f]}, periodSeconds: 1, timeoutSeconds: 30}`)
	orphan := runToolbox(ns, "orphan", "", "")

	// The stopped agent misses a deletion and an update, and its successor must find both.
	agent := c.PID(t, spec.Agent, node)
	if err := syscall.Kill(agent, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	ns.Kubectl("delete", "pod", "orphan", "--force", "--grace-period=0")
	ns.Kubectl("patch", "configmap", "conf", "-p", `{"data": {"a": "two"}}`)
	killProcess(t, agent)
	awaitNoFiles(t, c, orphan)
	awaitFile(ns, "kept", "/conf/a", "^two$")
	wantExec(t, ns, "kept", "cat /ram/f", "^kept$")
	if now := ns.AwaitPod("kept", "is Ready", rig.Ready); now.ResourceVersion != kept.ResourceVersion {
		t.Errorf("the new agent changed the pod's status from\n%v\nto\n%v", &kept.Status, &now.Status)
	}

	c.Run(t, "coracle", "node", "stop", node)
	if got, want := ns.Kubectl("get", "pod", "kept", "-o", `jsonpath={.status.phase} {.status.reason} {.status.conditions[?(@.type=="DisruptionTarget")].reason}`),
		"Succeeded Terminated TerminationByKubelet"; got != want {
		t.Errorf("after the shutdown the pod is %q, want %q", got, want)
	}
	if got := ns.Kubectl("get", "node", node, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].message}`); got != "node is shutting down" {
		t.Errorf("after the shutdown the node says %q", got)
	}
}

// Each container ends while several probes are entering it.
func TestAContainerThatEndsUnderAnExecStillStops(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	const check = `{exec: {command: [toolbox, echo]}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 999}`
	for i := range 10 {
		ns.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: p%d}, spec: {restartPolicy: Never,
  containers: [{name: c, image: %q, args: [sleep, %dms], readinessProbe: %s, livenessProbe: %[4]s}]}}`, i, rig.Toolbox, 10+7*i, check)
	}
	ns.AwaitOutput(`^(Succeeded ?){10}$`, "get", "pods", "-o", "jsonpath={.items[*].status.phase}")
}
