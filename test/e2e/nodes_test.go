package e2e

import (
	"testing"

	"github.com/coracle/coracle/test/rig"
)

// servedApp starts a cluster whose nodes are missed after 10 s, with a client
// on the control plane and a Service over a pod on each worker.
func servedApp(t *testing.T, tolerationSeconds int) (*rig.Cluster, *rig.Namespace) {
	c := rig.Start(t, "--time-scale", "5")
	ns := c.Namespace(t)
	ns.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{key: node.kubernetes.io/unreachable, effect: NoExecute, tolerationSeconds: %d}]
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
      containers: [{name: web, image: %[2]q, args: [serve, ":80"], readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}}]
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: client, labels: {app: client}}, spec: {nodeName: %[3]s, containers: [{name: c, image: %[2]q}]}}
`, tolerationSeconds, rig.Toolbox, c.Node("control-plane"))
	ns.AwaitReady("app=client", 1)
	if pods := ns.AwaitReady("app=web", 2); pods[0].Spec.NodeName == pods[1].Spec.NodeName {
		t.Fatalf("both pods are on %s", pods[0].Spec.NodeName)
	}
	return c, ns
}

func podsOn(node string) []string {
	return []string{"get", "pods", "--no-headers", "--field-selector", "spec.nodeName=" + node}
}

// awaitServedBy waits until the Service has ready endpoints on these nodes alone, and answers.
func awaitServedBy(ns *rig.Namespace, nodes string) {
	ns.AwaitOutput(nodes, "get", "endpointslices", "-o", "jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].nodeName}")
	args := []string{"exec", "client", "--", "toolbox"}
	for range 10 {
		args = append(args, "get", "http://web", ";")
	}
	ns.AwaitOutput(`^(web-\S+\n?){10}$`, args...)
}

func TestAKilledNodesPodsAreReplacedAndStayTerminating(t *testing.T) {
	t.Parallel()
	c, ns := servedApp(t, 10)
	lost, other := c.Node("worker"), c.Node("worker2")
	c.Run(t, "coracle", "node", "kill", lost)
	ns.AwaitOutput(`(?s)unreachable:NoExecute.*Ready +Unknown .*NodeStatusUnknown`, "describe", "node", lost)
	awaitServedBy(ns, "^"+other+" "+other+"$")
	ns.AwaitOutput(`^web-\S+ +1/1 +Terminating`, podsOn(lost)...)

	ns.Kubectl("taint", "node", lost, "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
	ns.AwaitOutput(`^$`, podsOn(lost)...)
	c.Run(t, "coracle", "node", "start", lost)
	ns.AwaitOutput(lost+` +Ready `, "get", "node", lost)
}

func TestAPartitionedNodeKeepsItsContainersAndReconciles(t *testing.T) {
	t.Parallel()
	c, ns := servedApp(t, 3600)
	cut, other := c.Node("worker"), c.Node("worker2")
	ns.Kubectl("run", "doomed", "--image", rig.Toolbox, "--overrides", `{"spec": {"nodeName": "`+cut+`"}}`)
	ns.AwaitReady("run=doomed", 1)
	c.Run(t, "coracle", "node", "partition", cut)
	ns.Kubectl("delete", "pod", "doomed", "--wait=false")
	awaitServedBy(ns, "^"+other+"$")
	ns.AwaitOutput(`doomed +1/1 +Terminating`, podsOn(cut)...)

	c.Run(t, "coracle", "node", "heal", cut)
	awaitServedBy(ns, `^\S+ \S+$`)
	ns.AwaitOutput(`^web-\S+ +1/1 +Running +0 +\S+$`, podsOn(cut)...)
}

func TestARebootedNodeRunsPodsAgain(t *testing.T) {
	t.Parallel()
	c, ns := servedApp(t, 3600)
	node := c.Node("worker")
	bootID := []string{"get", "node", node, "-o", "jsonpath={.status.nodeInfo.bootID}"}
	before := ns.Kubectl(bootID...)
	c.Run(t, "coracle", "node", "reboot", node)
	if after := ns.Kubectl(bootID...); after == before {
		t.Errorf("the boot id is still %q", after)
	}
	awaitServedBy(ns, `^\S+ \S+$`)
	ns.Kubectl("run", "after", "--image", rig.Toolbox, "--overrides", `{"spec": {"nodeName": "`+node+`"}}`)
	ns.AwaitReady("run=after", 1)
}

func TestUpAndNodeStartBringBackANodeWhateverTheAPIShows(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--workers", "1")
	ns, node := c.Namespace(t), c.Node("worker")
	bootID := []string{"get", "node", node, "-o", "jsonpath={.status.nodeInfo.bootID}"}
	before := ns.Kubectl(bootID...)
	c.Run(t, "coracle", "node", "kill", node)
	c.Run(t, "coracle", "up")
	if after := ns.Kubectl(bootID...); after == before {
		t.Errorf("up returned before the node had booted: its boot id is still %q", after)
	}
	for _, command := range [][]string{{"coracle", "up"}, {"coracle", "node", "start", node}} {
		ns.Kubectl("delete", "node", node)
		c.Run(t, command...)
		ns.AwaitOutput(node+` +Ready `, "get", "node", node)
	}
}

func TestNodesAreAddedAndRemoved(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--workers", "1")
	ns := c.Namespace(t)
	added := c.Run(t, "coracle", "node", "add", "--cpu", "500m", "--memory", "512Mi", "--label", "pool=small", "--taint", "pool=small:PreferNoSchedule")
	const facts = "jsonpath={.status.capacity.cpu} {.status.capacity.memory} {.metadata.labels.pool} {.spec.taints[*].effect}"
	if got := ns.Kubectl("get", "node", c.Node("worker2"), "-o", facts); added != c.Node("worker2") || got != "500m 512Mi small PreferNoSchedule" {
		t.Fatalf("added %s with %s", added, got)
	}
	wantRefusal(t, c, "already has a node", "coracle", "node", "add", added)
	wantRefusal(t, c, "it has "+c.Node("control-plane")+", "+c.Node("worker")+", "+added, "coracle", "node", "stop", "wroker")
	wantRefusal(t, c, "is a control-plane node, which cannot be removed", "coracle", "node", "remove", "--force", c.Node("control-plane"))

	ns.Kubectl("create", "deployment", "web", "--image", rig.Toolbox)
	ns.Kubectl("run", "bare", "--image", rig.Toolbox, "--overrides", `{"spec": {"nodeName": "`+added+`"}}`)
	ns.AwaitReady("", 2)
	wantRefusal(t, c, "declare no controller", "coracle", "node", "remove", added)
	ns.AwaitOutput(added+` +Ready `, "get", "node", added)
	c.Run(t, "coracle", "node", "remove", c.Node("worker"))
	if pod := ns.AwaitReady("app=web", 1)[0]; pod.Spec.NodeName != added {
		t.Errorf("the pod is on %s", pod.Spec.NodeName)
	}
	c.Run(t, "coracle", "node", "remove", "--force", added)
	ns.AwaitOutput(`^node/`+c.Node("control-plane")+`$`, "get", "nodes", "-o", "name")

	if again := c.Run(t, "coracle", "node", "add"); again != c.Node("worker") {
		t.Errorf("the next node is %s", again)
	}
	ns.AwaitOutput(`^web-\S+ +1/1 +Running`, podsOn(c.Node("worker"))...)
}
