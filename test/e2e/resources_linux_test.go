package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// editConfigMap sets one key of a ConfigMap that exists.
func editConfigMap(t *testing.T, c *rig.Cluster, namespace, name, key, text string) {
	t.Helper()
	patch, err := json.Marshal(map[string]any{"data": map[string]string{key: text}})
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "ConfigMap "+name+" is edited", func() error {
		_, err := c.Try("kubectl", "-n", namespace, "patch", "configmap", name, "--type", "merge", "-p", string(patch))
		return err
	})
}

func awaitConfigz(ns *rig.Namespace, node, pattern string) {
	ns.AwaitOutput(pattern, "get", "--raw", "/api/v1/nodes/"+node+"/proxy/configz")
}

func TestOpenShiftNodeConfigReconfiguresItsGroup(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.Limits)
	c := rig.Start(t, "--workers", "1", "--openshift", "--cpu", "2")
	ns, node := c.Namespace(t), c.Node("worker")
	root := c.Dir().Node(node).Root()
	if err := os.WriteFile(filepath.Join(root, "etc/pods.conf"), []byte("# ours\nnameserver 127.0.0.9\nsearch corp.test\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	good := `kubeletArguments:
  pods-per-core: ["10"]
  kube-reserved: ["cpu=500m"]
  resolv-conf: [/etc/pods.conf]
  pod-max-pids: ["60"]
  container-log-max-size: [1Ki]
  container-log-max-files: ["2"]
`
	editConfigMap(t, c, "openshift-node", "node-config-compute", "node-config.yaml", good)
	ns.AwaitOutput("^110 2,20 1500m,$", "get", "nodes", "-o", "jsonpath={range .items[*]}{.status.allocatable.pods} {.status.allocatable.cpu},{end}")

	runToolbox(ns, "forks", "dnsPolicy: Default", "args: [spawn, '500', ;, sleep]")
	ns.AwaitOutput(`^stopped at [45]\d: resource temporarily unavailable$`, "logs", "forks")
	// Its CPU limit is above the node's, which cgroup v1 refuses.
	flood := runToolbox(ns, "flood", "dnsPolicy: Default",
		"args: [count, '2000', ;, sleep, 100ms, ;, echo, done, ;, sleep], resources: {requests: {cpu: 10m}, limits: {cpu: 3}}")
	wantExec(t, ns, "flood", "cat /etc/resolv.conf", "^search corp.test\nnameserver 127.0.0.9$")
	ns.AwaitOutput("done$", "logs", "flood")
	testenv.Eventually(t, "the log has two files", func() error {
		if files, err := filepath.Glob(filepath.Join(c.Dir().Node(node).Agent(), "pods", string(flood.UID), "logs/c/*")); len(files) != 2 {
			return fmt.Errorf("it has %v, error %v", files, err)
		}
		return nil
	})

	editConfigMap(t, c, "openshift-node", "node-config-compute", "node-config.yaml", `kubeletArguments: {image-gc-low-threshold: ["90"]}`)
	ns.AwaitOutput(`NodeSettingsRejected.*image-gc-low-threshold`, "describe", "node", node)
	c.Run(t, "coracle", "node", "reboot", node)
	awaitConfigz(ns, node, `"podsPerCore": ?10`)
	if text, err := os.ReadFile(filepath.Join(root, "etc/origin/node/node-config.yaml")); string(text) != good {
		t.Errorf("the node's copy is %q, error %v", text, err)
	}
}

// It does not run in parallel, because it collects the images that all clusters share.
func TestANodeUnderPressureReclaimsAndEvicts(t *testing.T) {
	rig.Need(t, rig.Limits)
	c := rig.Start(t, "--workers", "0", "--memory", "1Gi", "--time-scale", "10")
	ns, node := c.Namespace(t), c.Node("control-plane")
	c.Run(t, "kubectl", "-n", "kube-system", "create", "configmap", "node-settings")
	edits := 0
	set := func(text string) {
		edits++
		editConfigMap(t, c, "kube-system", "node-settings", "all", fmt.Sprintf("{kubeAPIBurst: %d, evictionPressureTransitionPeriod: 30s, %s}", 1000+edits, text))
		awaitConfigz(ns, node, fmt.Sprintf(`"kubeAPIBurst": ?%d`, 1000+edits))
	}
	wantEvicted := func(pod, message, event string) {
		ns.AwaitOutput("^Failed Evicted "+message, "get", "pod", pod, "-o", "jsonpath={.status.phase} {.status.reason} {.status.message}")
		ns.AwaitOutput(event, "describe", "node", node)
		ns.AwaitOutput("^False False False True$", "get", "node", node, "-o", "jsonpath={.status.conditions[*].status}{.spec.taints}")
	}
	runToolbox(ns, "modest", "", "resources: {requests: {memory: 50Mi, ephemeral-storage: 1Mi}}")

	set("evictionHard: {memory.available: 700Mi}")
	runToolbox(ns, "eater", "", "args: [await, /tmp/go, ;, eat, '350', ;, sleep]")
	_, _ = ns.Exec("eater", "write", "/tmp/go") // The container may be gone before the command ends.
	wantEvicted("eater", "The node was low on resource: memory. Threshold quantity: 700Mi, .* Container c was using", "NodeHasInsufficientMemory")

	var bounds []int
	for _, text := range strings.Fields(ns.Kubectl("exec", "modest", "--", "toolbox", "cat", "/proc/sys/kernel/pid_max", ";", "cat", "/proc/sys/kernel/threads-max")) {
		bound, _ := strconv.Atoi(text)
		bounds = append(bounds, bound)
	}
	set(fmt.Sprintf("evictionHard: {pid.available: %d}", slices.Min(bounds)-500))
	startToolbox(ns, "forker", "", "args: [spawn, '600', ;, sleep]")
	wantEvicted("forker", "The node was low on resource: pids", "NodeHasInsufficientPID")

	set("diskAllowance: 40Mi, evictionHard: {nodefs.available: 50%}")
	startToolbox(ns, "limited", "", "args: [fill, '3', /tmp/f, ;, sleep], resources: {limits: {ephemeral-storage: 2Mi}}")
	wantEvicted("limited", "Pod ephemeral local storage usage exceeds the total limit of containers 2Mi", "")
	startToolbox(ns, "filler", "", "args: [fill, '25', /tmp/f, ;, sleep]")
	wantEvicted("filler", "The node was low on resource: ephemeral-storage", "NodeHasDiskPressure")

	pulled := pushRandomImage(t)
	ns.Kubectl("run", "puller", "--image", pulled)
	awaitImages := func(what string, test func(list string) bool) {
		testenv.Eventually(t, what, func() error {
			if list := c.Run(t, "coracle", "image", "list"); !test(list) {
				return fmt.Errorf("the images are\n%s", list)
			}
			return nil
		})
	}
	awaitImages("the image is pulled", func(list string) bool { return strings.Contains(list, "garbage") })
	ns.Kubectl("delete", "pod", "puller")
	set("diskAllowance: 40Mi, imageGCHighThresholdPercent: 2, imageGCLowThresholdPercent: 0, imageMinimumGCAge: 0s")
	awaitImages("only the pulled image is gone", func(list string) bool { return !strings.Contains(list, "garbage") && strings.Contains(list, "toolbox") })
	ns.AwaitOutput("^Running 0$", "get", "pod", "modest", "-o", "jsonpath={.status.phase} {..restartCount}")
}

func pushRandomImage(t *testing.T) string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	tag, tagErr := name.NewTag(server.Listener.Addr().String() + "/garbage:1")
	image, err := random.Image(2<<20, 1)
	if err = errors.Join(tagErr, err); err == nil {
		err = remote.Write(tag, image)
	}
	if err != nil {
		t.Fatal(err)
	}
	return tag.String()
}
