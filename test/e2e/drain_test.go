package e2e

import (
	"regexp"
	"slices"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

// drainedPods are one of each kind that kubectl drain has a rule for. Only the bare pod ignores SIGTERM.
const drainedPods = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: c, image: %[1]q}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemon}
spec:
  selector: {matchLabels: {app: daemon}}
  template:
    metadata: {labels: {app: daemon}}
    spec: {containers: [{name: c, image: %[1]q}]}
---
apiVersion: v1
kind: Pod
metadata: {name: bare, labels: {app: bare}}
spec: {terminationGracePeriodSeconds: 3600, containers: [{name: c, image: %[1]q, args: [ignore-term, ";", sleep]}]}
---
apiVersion: v1
kind: Pod
metadata: {name: scratch, labels: {app: scratch}}
spec: {volumes: [{name: v, emptyDir: {}}], containers: [{name: c, image: %[1]q}]}
---
apiVersion: v1
kind: Pod
metadata: {name: done, labels: {app: done}}
spec: {restartPolicy: Never, containers: [{name: c, image: %[1]q, args: [exit, "0"]}]}
---
apiVersion: v1
kind: Pod
metadata: {name: stuck, labels: {app: stuck}, finalizers: [example.com/hold]}
spec: {containers: [{name: c, image: %[1]q}]}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}}
`

func TestEveryDrainFlagAndRefusal(t *testing.T) {
	t.Parallel()
	c := rig.Start(t)
	ns := c.Namespace(t)
	node, other := c.Node("worker"), c.Node("worker2")
	ns.Kubectl("cordon", other)
	ns.Apply(drainedPods, rig.Toolbox)
	ns.AwaitReady("app notin (done)", 7)
	ns.AwaitOutput("Completed", "get", "pod", "done")
	ns.AwaitOutput(`web +2 +N/A +0 `, "get", "pdb")
	ns.AwaitOutput(`^2$`, "get", "pdb", "web", "-o", "jsonpath={.status.currentHealthy}")
	ns.Kubectl("uncordon", other)

	drain := func(succeeds bool, pattern string, args ...string) {
		t.Helper()
		out, err := c.Command(slices.Concat([]string{"kubectl", "drain"}, args)...).CombinedOutput()
		if (err == nil) != succeeds || !regexp.MustCompile("(?s)"+pattern).Match(out) {
			t.Fatalf("drain %v ended with %v, and printed:\n%s\nwant success=%t and %q", args, err, out, succeeds, pattern)
		}
	}
	wantOn := func(node, apps string) {
		t.Helper()
		ns.AwaitOutput("^"+apps+"$", "get", "pods", "--field-selector", "spec.nodeName="+node, "-o", "jsonpath={.items[*].metadata.labels.app}")
	}
	const everything = "bare daemon done scratch stuck web web"
	insist := []string{node, "--ignore-daemonsets", "--force", "--delete-emptydir-data"}

	drain(false, `nodes "typo" not found`, "typo")
	drain(true, `cordoned \(dry run\).*drained \(dry run\)`, append(insist, "--dry-run=client")...)
	drain(true, `evicting pod \S+/scratch \(server dry run\)`, append(insist, "--dry-run=server", "--pod-selector=app=scratch")...)
	drain(false, `would violate the pod's disruption budget`, append(insist, "--dry-run=server", "--pod-selector=app=web", "--timeout=3s")...)
	ns.AwaitOutput(node+" +Ready ", "get", "node", node)

	drain(false, `cannot delete DaemonSet-managed Pods`, node)
	ns.AwaitOutput("Ready,SchedulingDisabled", "get", "node", node)
	drain(false, `cannot delete Pods that declare no controller`, node, "--ignore-daemonsets")
	drain(false, `cannot delete Pods with local storage`, node, "--ignore-daemonsets", "--force")
	drain(false, `would violate the pod's disruption budget.*global timeout reached`, node, "--pod-selector=app=web", "--timeout=3s")
	ns.Kubectl("create", "pdb", "twin", "--selector=app=web", "--min-available=0")
	drain(false, `more than one PodDisruptionBudget`, node, "--pod-selector=app=web")
	ns.Kubectl("delete", "pdb", "twin")
	wantOn(node, everything)

	drain(true, `pod/done evicted`, node, "--pod-selector=app=done")
	drain(true, `pod/bare evicted`, node, "--pod-selector=app=bare", "--force", "--grace-period=1")
	ns.Kubectl("delete", "pod", "stuck", "--wait=false")
	drain(true, `drained`, node, "--pod-selector=app=stuck", "--force", "--skip-wait-for-delete-timeout=1")
	wantOn(node, "daemon scratch stuck web web")
	ns.Kubectl("patch", "pod", "stuck", "-p", `{"metadata": {"finalizers": null}}`)

	drain(true, `pod/web-\S+ deleted`, node, "--pod-selector=app=web", "--disable-eviction")
	wantOn(other, "daemon web web")
	drain(true, `ignoring DaemonSet-managed Pods.*pod/scratch evicted.*drained`, append(insist[1:], "--selector=kubernetes.io/hostname="+node, "--chunk-size=1")...)
	wantOn(node, "daemon")

	// A budget that allows one at a time lets the second pod go once the first's replacement is Ready.
	ns.Kubectl("uncordon", node)
	ns.Kubectl("patch", "pdb", "web", "-p", `{"spec": {"minAvailable": 1}}`, "--type=merge")
	ns.AwaitOutput(`web +1 +N/A +1 `, "get", "pdb")
	drain(true, `evicted.*evicted.*drained`, other, "--ignore-daemonsets")
	wantOn(node, "daemon web web")
}
