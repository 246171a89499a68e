package fault

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/timescale"
	"github.com/coracle/coracle/test/rig"
)

// stateful has a pod with a claim, one that has run and must not run again, and one that may not be restarted.
const stateful = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db, labels: {app: db}}, spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: c, image: %[1]q, volumeMounts: [{name: v, mountPath: /v}]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: done}, spec: {restartPolicy: Never, containers: [{name: c, image: %[1]q, args: [exit, "0"]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: once, labels: {app: once}}, spec: {restartPolicy: Never, containers: [{name: c, image: %[1]q}]}}
`

func startStateful(t *testing.T) (*rig.Cluster, *rig.Namespace) {
	c := rig.Start(t, "--nodes", "1", "--time-scale", "4")
	ns := c.Namespace(t)
	ns.Apply(stateful, rig.Toolbox)
	ns.AwaitReady("app", 2)
	ns.AwaitPod("done", "has succeeded", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	must(ns.Exec("db", "write", "/v/note", "kept"))(t)
	return c, ns
}

// wantRestarted checks the pods of stateful after their containers were lost.
func wantRestarted(t *testing.T, ns *rig.Namespace) {
	t.Helper()
	ns.AwaitPod("once", "has failed", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	ns.AwaitPod("db", "has restarted", func(pod *corev1.Pod) bool { return rig.Ready(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0 })
	ns.AwaitOutput("^kept$", "exec", "db", "--", "toolbox", "cat", "/v/note")
	ns.AwaitOutput(`^Succeeded 0$`, "get", "pod", "done", "-o", "jsonpath={.status.phase} {.status.containerStatuses[0].restartCount}")
	awaitAgreement(t, ns.Cluster)
}

func cgroupRecord(t *testing.T, c *rig.Cluster) (group cgroup.Group) {
	check(t, json.Unmarshal(must(os.ReadFile(c.Dir().Cgroup()))(t), &group))
	return group
}

func runtimeFiles(t *testing.T, c *rig.Cluster, name string) []string {
	files := must(filepath.Glob(filepath.Join(c.Dir().Node("*").Runtime(), "*", name)))(t)
	if len(files) == 0 {
		t.Fatalf("the runtime has no file called %s", name)
	}
	return files
}

func TestUpResumesAfterTheMachineRestarts(t *testing.T) {
	t.Parallel()
	c, ns := startStateful(t)
	server := c.Config.Host
	cutPower(t, c)
	check(t, cgroupRecord(t, c).Remove())
	if _, err := os.Stat(filepath.Join(c.Dir().Run(), "control.sock")); err != nil {
		t.Fatalf("there should be a stale socket: %v", err)
	}

	// Every process id that is on disk now belongs to somebody else.
	stranger := exec.Command("sleep", "1000")
	check(t, stranger.Start())
	defer func() {
		check(t, stranger.Process.Signal(syscall.SIGUSR1))
		if err := stranger.Wait(); stranger.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGUSR1 {
			t.Errorf("a process that is not Coracle's ended with %v", err)
		}
	}()
	check(t, os.WriteFile(c.Dir().Claim(), fmt.Append(nil, stranger.Process.Pid), 0o600))
	for _, file := range runtimeFiles(t, c, "state") {
		stale := regexp.MustCompile(`"PID":\d+`).ReplaceAll(must(os.ReadFile(file))(t), fmt.Appendf(nil, `"PID":%d`, stranger.Process.Pid))
		check(t, os.WriteFile(file, stale, 0o600))
	}
	if status := c.Run(t, "coracle", "status"); !strings.Contains(status, "Stopped") {
		t.Errorf("the status is:\n%s", status)
	}
	if c.Up(t); c.Config.Host != server {
		t.Errorf("the API moved from %s to %s", server, c.Config.Host)
	}
	wantRestarted(t, ns)

	cutPower(t, c)
	c.Run(t, "coracle", "down")
	squatter := must(net.Listen("tcp", strings.TrimPrefix(server, "https://")))(t)
	defer squatter.Close()
	if c.Up(t); c.Config.Host == server || !strings.Contains(string(must(os.ReadFile(c.UserKubeconfig()))(t)), c.Config.Host) {
		t.Errorf("the API should have left %s, and the user's kubeconfig followed it to %s", server, c.Config.Host)
	}
	ns.AwaitOutput("^kept$", "exec", "db", "--", "toolbox", "cat", "/v/note")
}

// The runtime does not wait for the disk, so a power cut can leave its newest records empty.
func TestDamagedRuntimeRecordsAreReportedAndRunNothingTwice(t *testing.T) {
	t.Parallel()
	c, ns := startStateful(t)
	node := c.Node("control-plane")
	records := runtimeFiles(t, c, "record")
	check(t, os.WriteFile(records[0], []byte(`{"Format":2}`), 0o600))
	before := realContainers(t, c)
	kill(t, c, spec.Agent, node)
	wantError(t, fails(c, "coracle", "up"), "has format 2", "use the newer Coracle")
	if now := realContainers(t, c); !slices.Equal(now, before) {
		t.Errorf("a newer record changed the containers from %v to %v", before, now)
	}

	// The newer record goes last, since it keeps the agent from seeing only some of the damage.
	for _, file := range slices.Concat(runtimeFiles(t, c, "state"), records[1:], records[:1]) {
		check(t, os.Truncate(file, 0))
	}
	c.Up(t)
	wantRestarted(t, ns)
	ns.AwaitOutput("RuntimeRecordDamaged.*restart policy", "events", "--all-namespaces")
}

// An agent that dies between a pod's cgroup and its record leaves a cgroup that nothing names.
func TestANewAgentRemovesTheCgroupsOfNoPod(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.Limits)
	c, ns := startStateful(t)
	node := c.Node("control-plane")
	before, made := podCgroups(t, c), 0
	for _, dir := range cgroupsOf(t, c) {
		if slices.Contains([]string{"kubepods", "burstable", "besteffort"}, filepath.Base(dir)) {
			check(t, os.MkdirAll(filepath.Join(dir, "pod07cfb86e-a3eb-4867-97b3-ca044e55145b"), 0o755))
			made++
		}
	}
	if made < 3 {
		t.Fatalf("there is no cgroup for each class in %v", cgroupsOf(t, c))
	}
	kill(t, c, spec.Agent, node)
	testenv.Eventually(t, "only the stray cgroups are gone", func() error {
		now := podCgroups(t, c)
		return unless(slices.Equal(now, before), "there are %v, and there were %v", now, before)
	})
	ns.AwaitOutput("^kept$", "exec", "db", "--", "toolbox", "cat", "/v/note")
}

func podCgroups(t *testing.T, c *rig.Cluster) []string {
	dirs := slices.DeleteFunc(cgroupsOf(t, c), func(dir string) bool { return !strings.HasPrefix(filepath.Base(dir), "pod") })
	return slices.Compact(slices.Sorted(slices.Values(dirs)))
}

// A suspend is played by stopping every process. That is the harder case for the node
// controller, whose monotonic clock would stand still in a real one.
func TestWakingFromSuspendEvictsNothing(t *testing.T) {
	t.Parallel()
	const scale = timescale.Scale(5)
	c := rig.Start(t, "--time-scale", fmt.Sprint(scale))
	ns := c.Namespace(t)
	for _, role := range []string{"worker", "worker2"} {
		ns.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: hasty}}, spec: {nodeName: %q, containers: [{name: c, image: %q}],
  tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 0}]}}`, role, c.Node(role), rig.Toolbox)
	}
	before := reportedContainers(ns.AwaitReady("app=hasty", 2))
	all := processes(t, c)
	signal := func(signal syscall.Signal) {
		for _, process := range all {
			check(t, syscall.Kill(process.PID, signal))
		}
	}
	signal(syscall.SIGSTOP)
	time.Sleep(2 * scale.NodeGrace())
	signal(syscall.SIGCONT) // the control plane first
	later := time.Now().Add(scale.NodeGrace() / 2)
	testenv.Eventually(t, "the nodes have been heard from for a while", func() error {
		for _, lease := range must(c.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(t.Context(), metav1.ListOptions{}))(t).Items {
			if !lease.Spec.RenewTime.After(later) {
				return fmt.Errorf("%s has not", lease.Name)
			}
		}
		return nil
	})
	if after := reportedContainers(ns.AwaitReady("app=hasty", 2)); !slices.Equal(after, before) {
		t.Errorf("the containers were %v, and are %v", before, after)
	}
	if events := ns.Kubectl("events", "--all-namespaces"); strings.Contains(events, "NodeNotReady") || strings.Contains(events, "Eviction") {
		t.Errorf("the control plane took the nodes for dead:\n%s", events)
	}

	// In a real suspend the time of day runs on, and a pod must still be able to call the API.
	var claims jwt.RegisteredClaims
	_, _, err := jwt.NewParser().ParseUnverified(must(ns.Exec("worker", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token"))(t), &claims)
	if err != nil || time.Until(claims.ExpiresAt.Time) < 360*24*time.Hour {
		t.Errorf("a pod's token lasts until %v (%v), want a year", claims.ExpiresAt, err)
	}
}
