package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// awaitWhy waits until the chain of causes is as wanted, such as "NoReadyPods Crashing", and the text matches.
func awaitWhy(t *testing.T, ns *rig.Namespace, object, causes, pattern string) {
	t.Helper()
	why := []string{"coracle", "why", object, "-n", ns.Name}
	testenv.Eventually(t, "why "+object+" gives "+causes, func() error {
		text, err := ns.Cluster.Try(why...)
		if err != nil || !regexp.MustCompile(`(?s)`+pattern).MatchString(text) {
			time.Sleep(500 * time.Millisecond) // each try starts a process
			return fmt.Errorf("want %q, and got %v:\n%s", pattern, err, text)
		}
		type link struct {
			Cause   string
			Because *link
		}
		var first link
		var chain []string
		err = json.Unmarshal([]byte(ns.Cluster.Run(t, append(why, "-o", "json")...)), &first)
		for l := &first; l != nil; l = l.Because {
			chain = append(chain, l.Cause)
		}
		if got := strings.Join(chain, " "); err != nil || got != causes {
			return fmt.Errorf("the causes are %q, %v:\n%s", got, err, text)
		}
		return nil
	})
}

// whyPod makes the pod p, labelled app=p, with a container c.
func whyPod(ns *rig.Namespace, podFields, containerFields string) {
	ns.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {app: p}}, spec: {containers: [{name: c, image: %q, %s}], %s}}`,
		rig.Toolbox, containerFields, podFields)
}

func TestWhyNamesAPodsTrouble(t *testing.T) {
	t.Parallel()
	const failing = `{exec: {command: [toolbox, cat, /tmp/up]}, periodSeconds: 1, timeoutSeconds: 30`
	for name, test := range map[string]struct{ pod, container, cause, text string }{
		"placed":    {"", "", "Healthy", `Why this node.*fits, with a score.*control-plane: has the taint`},
		"too large": {"", "resources: {requests: {cpu: 4000}}", "Unschedulable", `worker2: needs 4k of cpu, has \S+ free.*To fit on shared-worker2?: request at most`},
		"selector":  {"nodeSelector: {disk: ssd}", "", "Unschedulable", `To fit on shared-worker: kubectl label node shared-worker --overwrite disk=ssd`},
		"gated":     {"schedulingGates: [{name: example.com/wait}]", "", "Gated", `gate example.com/wait`},
		"foreign":   {"schedulerName: other", "", "OtherScheduler", `Not seen:\s+The scheduler "other" is not modelled`},
		"initializing": {`initContainers: [{name: i, image: "toolbox:1", args: [echo, one, ";", sleep]}]`, "", "Initializing",
			`init container i \(1 of 1\).*Last log lines of i:\s+one`},
		"init fails": {`initContainers: [{name: i, image: "toolbox:1", args: [exit, "2"]}]`, "", "Crashing", `init container i \(1 of 1\) exits with code 2`},
		"crashing": {"", `args: [echo, "no \e[2Jconfig", ";", exit, "3"]`, "Crashing",
			`exits with code 3.*Last log lines of c:\s+no \\x1b\[2Jconfig.*The next restart is due at \S+ \(in `},
		"out of memory": {"restartPolicy: Never", `args: [eat, "200"], resources: {limits: {memory: 32Mi}}`, "OutOfMemory", `with a limit of 32Mi`},
		"finished":      {"restartPolicy: Never", "args: [echo, done]", "Completed", `never runs again`},
		"no command":    {"", "command: [absent]", "CannotStart", `absent.*not found`},
		"no image": {`initContainers: [{name: i, image: "registry.invalid/absent:1"}]`, "", "ImagePull",
			`the image registry.invalid/absent:1 cannot be had.*The next pull is due`},
		"no secret": {"", "envFrom: [{secretRef: {name: absent}}]", "CannotStart", `secret "absent" not found`},
		"no volume": {"volumes: [{name: v, configMap: {name: absent}}]", "volumeMounts: [{name: v, mountPath: /v}]", "VolumeMissing", `configmap "absent" not found`},
		"unready":   {"", "readinessProbe: " + failing + "}", "NotReady", `readiness probe of its container c fails: .*/tmp/up.*Failure.*The next attempt is at`},
		"starting":  {"", "startupProbe: " + failing + ", failureThreshold: 999}", "StartupPending", `Failures in a row: [1-9]\d* of the 999`},
		"unhealthy": {"restartPolicy: Never", `args: [ignore-term, ";", sleep], livenessProbe: ` + failing + ", failureThreshold: 1, terminationGracePeriodSeconds: 1}",
			"KilledByProbe", `because its liveness probe kept failing`},
		"gate": {"readinessGates: [{conditionType: example.com/lb}]", "", "ReadinessGate", `example.com/lb is not True`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.cause == "OutOfMemory" {
				rig.Need(t, rig.Limits)
			}
			ns := rig.Shared(t).Namespace(t)
			whyPod(ns, test.pod, test.container)
			awaitWhy(t, ns, "pod/p", test.cause, test.text)
		})
	}
}

func TestWhyTellsOldProbeFailuresFromThePresent(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	const check = `{exec: {command: [toolbox, cat, /tmp/up]}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 999}`
	whyPod(ns, "", "livenessProbe: "+check+", readinessProbe: "+check)
	awaitWhy(t, ns, "pod/p", "NotReady", `Liveness probe of c:.*Unhealthy, .*Readiness probe of c:.*Unhealthy, `)
	ns.Kubectl("exec", "p", "--", "toolbox", "write", "/tmp/up")
	awaitWhy(t, ns, "pod/p", "Healthy", `Failures in a row: 0 of the 999.*Earlier:.*`+
		`the liveness probe has passed since.*never failed 999 times in a row.*the readiness probe has passed since`)
}

func TestWhyAPodIsStuckTerminating(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	whyPod(ns, "terminationGracePeriodSeconds: 600", `args: [ignore-term, ";", echo, deaf, ";", sleep]`)
	ns.AwaitOutput("deaf", "logs", "p")
	ns.Kubectl("patch", "pod", "p", "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	ns.Kubectl("delete", "pod", "p", "--wait=false")
	awaitWhy(t, ns, "pod/p", "Terminating", `waiting for the container c to stop.*ignoring SIGTERM.*The grace period ends at`)
	ns.Kubectl("delete", "pod", "p", "--wait=false", "--grace-period=1")
	awaitWhy(t, ns, "pod/p", "Finalizers", `held by the finalizer example.com/hold`)
	ns.Kubectl("patch", "pod", "p", "--type", "merge", "-p", `{"metadata":{"finalizers":null}}`)
}

func TestWhyAServiceOrABudgetDoesNotWork(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	whyPod(ns, "", "ports: [{name: http, containerPort: 8080}], readinessProbe: {exec: {command: [toolbox, cat, /tmp/up]}, periodSeconds: 1, timeoutSeconds: 30}")
	for name, spec := range map[string]string{
		"typo": "selector: {app: q}, ports: [{port: 80}]", "bare": "ports: [{port: 80}]", "good": "selector: {app: p}, ports: [{port: 80, targetPort: http}]",
		"name": "selector: {app: p}, ports: [{port: 80, targetPort: web}]", "number": "selector: {app: p}, ports: [{port: 80}]",
	} {
		ns.Apply(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s}}`, name, spec)
	}
	awaitWhy(t, ns, "svc/typo", "SelectorMismatch", `p: app=p, not q`)
	awaitWhy(t, ns, "svc/bare", "NoSelector", `has no selector`)
	awaitWhy(t, ns, "svc/good", "NoReadyPods NotReady", `Because: Pod p is running but not Ready`)
	ns.Kubectl("exec", "p", "--", "toolbox", "write", "/tmp/up")
	awaitWhy(t, ns, "svc/good", "Healthy", `sends traffic to 1 of the 1 pod`)
	awaitWhy(t, ns, "svc/name", "PortMismatch", `no TCP port named "web".*8080/TCP http`)
	awaitWhy(t, ns, "svc/number", "PortMismatch", `to port 80 of its pods, which they do not declare`)

	ns.Kubectl("create", "pdb", "b", "--selector", "app=p", "--min-available", "1")
	awaitWhy(t, ns, "pdb/b", "BudgetTooTight", `minAvailable 1 needs 1 of its 1 pod`)
	ns.Kubectl("run", "second", "--labels", "app=p", "--image", "registry.invalid/absent:1")
	awaitWhy(t, ns, "pdb/b", "BudgetSpent ImagePull", `only 1 of its 2 pods are healthy`)
	ns.Kubectl("create", "pdb", "twin", "--selector", "app=p", "--min-available", "0")
	awaitWhy(t, ns, "pdb/b", "BudgetOverlaps", `\(b, twin\)`)
}

func TestWhyAClaimIsUnbound(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	for name, class := range map[string]string{"idle": "standard", "typo": "standrad"} {
		ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`, name, class)
	}
	whyPod(ns, "volumes: [{name: v, persistentVolumeClaim: {claimName: typo}}]", "")
	awaitWhy(t, ns, "pvc/idle", "WaitForFirstConsumer", `until a pod uses it`)
	awaitWhy(t, ns, "pod/p", "Unschedulable ProvisioningFailed", `There is no class "standrad"; did you mean "standard"\?`)
}

func TestWhyANodeAndItsPodsAreLost(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--workers", "1", "--time-scale", "5")
	ns, node := c.Namespace(t), c.Node("worker")
	whyPod(ns, "tolerations: [{key: node.kubernetes.io/unreachable, effect: NoExecute, tolerationSeconds: 3600}]", "")
	ns.AwaitReady("app=p", 1)
	ns.Kubectl("cordon", node)
	awaitWhy(t, ns, "node/"+node, "Cordoned", `kubectl uncordon`)
	c.Run(t, "coracle", "node", "kill", node)
	awaitWhy(t, ns, "pod/p", "NodeLost NodeSilent", `It is evicted at \S+ \(in 1\dm\).*lease was last renewed`)
	ns.Kubectl("delete", "pod", "p", "--wait=false")
	awaitWhy(t, ns, "pod/p", "NodeLost NodeSilent", `stays Terminating.*out-of-service`)
}

func TestWhySaysWhatItCouldNotSeeOrFind(t *testing.T) {
	t.Parallel()
	c := rig.Shared(t)
	ns := c.Namespace(t)
	ns.Kubectl("run", "frontend", "--image", rig.Toolbox, "--overrides", `{"spec": {"nodeSelector": {"disk": "ssd"}}}`)
	wantRefusal(t, c, `did you mean "frontend"?`, "coracle", "why", "pod", "fronetnd", "-n", ns.Name)
	wantRefusal(t, c, `did you mean "service"?`, "coracle", "why", "servcie/a")
	wantRefusal(t, c, `did you mean "shared-worker2"?`, "coracle", "why", "node/shared-wroker2")
	awaitWhy(t, ns, "cm/kube-root-ca.crt", "NotModelled", `no model of a ConfigMap`)

	ns.Kubectl("create", "rolebinding", "view", "--clusterrole", "view", "--serviceaccount", ns.Name+":default")
	limited := t.TempDir() + "/kubeconfig"
	for _, args := range [][]string{
		{"set-cluster", "c", "--server", c.Config.Host, "--insecure-skip-tls-verify"},
		{"set-credentials", "u", "--token", ns.Kubectl("create", "token", "default")},
		{"set-context", "limited", "--cluster", "c", "--user", "u"},
	} {
		c.Run(t, append([]string{"kubectl", "--kubeconfig", limited, "config"}, args...)...)
	}
	out := c.Run(t, c.Program, "why", "pod/frontend", "-n", ns.Name, "--kubeconfig", limited, "--context", "limited")
	if !regexp.MustCompile(`(?s)too little of the cluster can be read.*Not seen:.*Could not list nodes: nodes is forbidden`).MatchString(out) {
		t.Errorf("with few rights:\n%s", out)
	}
}
