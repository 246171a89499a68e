package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/nftables"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

func (m *machines) faults(t *testing.T) {
	before := m.app(t, m.nodes)
	// The server that the nodes joined by is to be the one that dies.
	for m.leader(t, m.api()) != m.servers[0] {
		m.api().Kill()
		awaitText(t, m.servers[0].Hostname, func() (string, error) { return m.leader(t, m.servers[0]).Hostname, nil })
		m.startServer(t, m.api())
	}
	load := m.startLoad(t)
	load.awaitProgress(t)

	t.Log("The leading server loses power, and closes no connection")
	dead := m.servers[0]
	dead.Unplug(t)
	dead.Kill()
	awaitText(t, m.api().Hostname, func() (string, error) { return m.leader(t, m.api()).Hostname, nil })
	m.awaitHeartbeats(t, m.nodes...)
	load.awaitProgress(t)
	m.awaitKubectl(t, "["+m.api().Address.String()+"]", "get", "endpointslice", "kubernetes", "-o", "jsonpath={'['}{.endpoints[*].addresses[0]}{']'}")
	m.awaitExec(t, "200 OK", before[0], "get-api", "https://kubernetes.default/api")

	t.Log("A node's command is killed and run again, with a URL that is dead")
	m.nodes[0].Kill()
	m.nodes[0].start()
	awaitText(t, "Resuming as node node0", func() (string, error) { return m.nodes[0].Output(), nil })
	m.awaitHeartbeats(t, m.nodes[0])
	dead.Plug(t)
	m.startServer(t, dead)

	t.Log("etcd's leader is killed")
	m.etcdLeader(t).Kill()
	load.awaitProgress(t)

	t.Log("A node is cut off")
	rest, cut := m.nodes[:2], m.nodes[2]
	load.expectLosses(true)
	cut.Unplug(t)
	load.awaitAnswers(t)
	m.awaitNode(t, cut, corev1.ConditionUnknown)
	m.awaitAnswers(t, rest, rest)
	load.expectLosses(false)
	load.awaitProgress(t)
	cut.Plug(t)
	m.awaitNode(t, cut, corev1.ConditionTrue)
	m.awaitAnswers(t, m.nodes, m.nodes)
	load.awaitProgress(t)

	load.finish(t)
	m.checkUndisturbed(t, before)
}

// awaitHeartbeats waits until each node has renewed its lease since the call.
func (m *machines) awaitHeartbeats(t *testing.T, nodes ...*machine) {
	t.Helper()
	since := time.Now()
	for _, node := range nodes {
		testenv.Eventually(t, node.Hostname+" renews its lease", func() error {
			lease, err := m.api().Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), node.Hostname, metav1.GetOptions{})
			if err == nil && lease.Spec.RenewTime.Time.Before(since) {
				return fmt.Errorf("it last did at %s", lease.Spec.RenewTime)
			}
			return err
		})
	}
}

func (m *machines) etcdLeader(t *testing.T) (leader *machine) {
	client := m.desk.Transport()
	client.TLSClientConfig = m.etcdTLS
	testenv.Eventually(t, "etcd has a leader", func() (failures error) {
		for _, leader = range m.etcd {
			metrics, err := fetch(client, leader.url(2379)+"/metrics", 10*time.Second)
			if failures = errors.Join(failures, err); strings.Contains(metrics, "\netcd_server_is_leader 1") {
				return nil
			}
		}
		return fmt.Errorf("no member says so (%v)", failures)
	})
	return leader
}

// checkUndisturbed fails if a container of these pods has been restarted or replaced.
func (m *machines) checkUndisturbed(t *testing.T, before []corev1.Pod) {
	t.Helper()
	for i, now := range m.app(t, m.nodes)[:len(before)] {
		for j, container := range now.Status.ContainerStatuses {
			if was := before[i].Status.ContainerStatuses[j]; container.ContainerID != was.ContainerID || container.State.Running == nil {
				t.Errorf("on %s, container %s has become %s", now.Spec.NodeName, was.String(), container.String())
			}
		}
	}
}

func (m *machines) noServer(t *testing.T) {
	before := m.app(t, m.nodes)
	m.apply(t, `
apiVersion: v1
kind: Pod
metadata: {name: mortal}
spec:
  nodeName: node0
  volumes: [{name: desk, hostPath: {path: %s}}]
  containers:
  - name: main
    image: %s
    args: [write, /desk/state, alive, ";", await, /desk/die, ";", rm, /desk/die, ";", exit, "1"]
    volumeMounts: [{name: desk, mountPath: /desk}]`, m.desk.Home(), rig.Toolbox)
	onDesk := func(name string) string { return filepath.Join(string(m.desk.Home()), name) }
	mortal := func() (string, error) {
		state, err := os.ReadFile(onDesk("state"))
		return string(state), err
	}
	awaitText(t, "alive", mortal)
	for _, server := range m.servers {
		server.Kill()
	}
	for _, node := range m.nodes {
		awaitText(t, "No server is ready; the containers keep running", func() (string, error) { return node.Output(), nil })
	}
	it.Check(t, errors.Join(os.Remove(onDesk("state")), os.WriteFile(onDesk("die"), nil, 0o644)))
	awaitText(t, "alive", mortal)
	awaitText(t, "10.96.0.1", func() (string, error) {
		resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return m.nodes[0].Dial(ctx, network, "10.96.0.10:53")
		}}
		addresses, err := resolver.LookupHost(t.Context(), "kubernetes.default.svc.cluster.local.")
		return strings.Join(addresses, " "), err
	})

	node := m.nodes[1]
	it.Check(t, node.Cmd.Process.Signal(syscall.SIGTERM))
	if <-node.Ended(); !node.Cmd.ProcessState.Success() {
		t.Errorf("join ended with %v", node.Cmd.ProcessState)
	}
	m.awaitPods(t, m.nodes, before)
	node.Process = node.Start("coracle", "join")
	awaitText(t, "No server is ready", func() (string, error) { return node.Output(), nil })
	m.awaitPods(t, m.nodes, before)

	m.startServer(t, m.api())
	m.awaitHeartbeats(t, m.nodes...)
	m.checkUndisturbed(t, before)
}

// childOf finds the process of a part among the children of a command.
func childOf(t *testing.T, parent *machine, part string) (pid int) {
	testenv.Eventually(t, part+" runs", func() (err error) {
		processes, _ := filepath.Glob("/proc/[0-9]*")
		for _, process := range processes {
			words, _ := os.ReadFile(process + "/cmdline")
			status, _ := os.ReadFile(process + "/status")
			if strings.Contains(string(words), part) && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent.Cmd.Process.Pid)) {
				pid, err = strconv.Atoi(filepath.Base(process))
				return err
			}
		}
		return errors.New("it does not")
	})
	return pid
}

func (m *machines) deadParts(t *testing.T) {
	before := m.app(t, m.nodes)
	it.Check(t, syscall.Kill(childOf(t, m.nodes[0], spec.MachineAgent), syscall.SIGKILL))
	it.Check(t, m.nodes[1].Do(func() error { // as a firewall's reload does
		rules := new(nftables.Conn)
		rules.FlushRuleset()
		return rules.Flush()
	}))
	keeper, running, err := filelock.Claimant(m.nodes[2].Home().Machine(m.nodes[2].Name).KeeperClaim())
	if err != nil || !running || keeper <= 0 {
		t.Fatalf("found the keeper as process %d (%v)", keeper, err)
	}
	it.Check(t, syscall.Kill(keeper, syscall.SIGKILL))

	m.awaitKubectl(t, "1 1", "get", "pod", before[2].Name, "-o", "jsonpath={.status.containerStatuses[*].restartCount}")
	m.awaitAnswers(t, m.nodes, m.nodes)
	m.awaitExec(t, "web-", before[0], "get", "http://web")
	for i, node := range m.nodes {
		awaitText(t, before[i].Name, func() (string, error) {
			return fetch(m.desk.Transport(), "http://"+node.Address.String(), 2*time.Second)
		})
	}
	m.checkUndisturbed(t, before[:2])
}
