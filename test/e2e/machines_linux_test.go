package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/pki"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

const (
	underlayMTU = 1371
	appPort     = 30080
)

// machines is a cluster of hosts in network namespaces: three etcd members, two servers
// and three nodes. The desk is none of these, and is where the test's own requests come from.
type machines struct {
	network              *rig.Network
	desk                 *rig.Host
	etcd, servers, nodes []*machine
	etcdFlags            []string
	etcdTLS              *tls.Config
	token                string
}

// machine is a host and its one long-running command.
type machine struct {
	*rig.Host
	*rig.Process
	command []string
	// before is how a node was before it joined.
	before map[string]string
}

func (m *machine) start() { m.Process = m.Start(m.command...) }

func (m *machine) url(port int) string { return fmt.Sprintf("https://%s:%d", m.Address, port) }

// TestRealMachines has steps that build on each other, since the cluster is costly.
func TestRealMachines(t *testing.T) {
	t.Parallel()
	m := &machines{network: rig.NewNetwork(t, underlayMTU)}
	m.desk = m.network.Host("desk")
	m.startEtcd(t)
	m.startServers(t)
	m.startNodes(t)
	m.deployApp(t)
	t.Run("use", m.use)
	t.Run("bad input", m.badInput)
	if t.Run("faults", m.faults) && t.Run("no server", m.noServer) && t.Run("dead parts", m.deadParts) {
		t.Run("leave", m.leave)
	}
}

func (m *machines) startEtcd(t *testing.T) {
	authority, err := pki.NewAuthority("etcd")
	it.Check(t, err)
	issue := func(host *rig.Host) (pair pki.Pair, ca, cert, key string) {
		pair, err := authority.Issue(pki.Identity{User: host.Hostname, Hosts: []string{host.Address.String()}})
		dir := string(host.Home())
		ca, cert, key = filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
		it.Check(t, errors.Join(err, os.WriteFile(ca, authority.PEM.Cert, 0o600), os.WriteFile(cert, pair.Cert, 0o600), os.WriteFile(key, pair.Key, 0o600)))
		return pair, ca, cert, key
	}
	var peers, endpoints []string
	for i := range 3 {
		member := &machine{Host: m.network.Host(fmt.Sprint("etcd", i))}
		m.etcd, peers, endpoints = append(m.etcd, member), append(peers, member.Hostname+"="+member.url(2380)), append(endpoints, member.url(2379))
	}
	for _, member := range m.etcd {
		_, ca, cert, key := issue(member.Host)
		member.command = []string{
			os.Getenv("CORACLE_ETCD"), "--name", member.Hostname, "--data-dir", filepath.Join(string(member.Home()), "data"), "--log-level", "warn",
			"--initial-cluster", strings.Join(peers, ","), "--listen-peer-urls", member.url(2380), "--initial-advertise-peer-urls", member.url(2380),
			"--listen-client-urls", member.url(2379), "--advertise-client-urls", member.url(2379),
			"--client-cert-auth", "--trusted-ca-file", ca, "--cert-file", cert, "--key-file", key,
			"--peer-client-cert-auth", "--peer-trusted-ca-file", ca, "--peer-cert-file", cert, "--peer-key-file", key,
		}
		member.start()
	}
	pair, ca, cert, key := issue(m.desk)
	certificate, err := pair.TLS()
	it.Check(t, err)
	m.etcdTLS = &tls.Config{RootCAs: authority.Pool(), Certificates: []tls.Certificate{certificate}}
	m.etcdFlags = []string{"--etcd-endpoints", strings.Join(endpoints, ","), "--etcd-cafile", ca, "--etcd-certfile", cert, "--etcd-keyfile", key}
}

// startServers lets the first become the leader before the second starts.
func (m *machines) startServers(t *testing.T) {
	for i := range 2 {
		server := &machine{Host: m.network.Host(fmt.Sprint("server", i))}
		server.command = append([]string{"coracle", "server", "--listen", server.Address.String(), "--time-scale", "2", "--etcd-wait", "2m"}, m.etcdFlags...)
		m.servers = append(m.servers, server)
		m.startServer(t, server)
		m.leader(t, server)
	}
	m.token = m.servers[0].Run(t, "coracle", "token", "create")
}

func (m *machines) startServer(t *testing.T, server *machine) {
	server.start()
	testenv.Eventually(t, server.Hostname+" is ready", func() (err error) {
		if server.Client == nil {
			if err := server.Connect(); err != nil {
				return err
			}
			server.Config.Dial = m.desk.Dial
			if server.Client, err = kubernetes.NewForConfig(server.Config); err != nil {
				return err
			}
		}
		return server.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).Do(t.Context()).Error()
	})
}

func (m *machines) leader(t *testing.T, asked *machine) (leader *machine) {
	testenv.Eventually(t, "a server leads", func() error {
		lease, err := asked.Client.CoordinationV1().Leases("kube-system").Get(t.Context(), "coracle-leader", metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, leader = range m.servers {
			if holder := lease.Spec.HolderIdentity; holder != nil && strings.HasPrefix(*holder, leader.Address.String()+":") {
				return nil
			}
		}
		return fmt.Errorf("the lease is %s", lease.Spec.String())
	})
	return leader
}

func (m *machines) startNodes(t *testing.T) {
	for i := range 3 {
		node := &machine{Host: m.network.Host(fmt.Sprint("node", i))}
		node.Run(t, "coracle", "image", "load", rig.ToolboxArchive(t))
		node.before = stateOf(t, node.Host)
		node.command = []string{
			"coracle", "join", m.servers[0].url(6443), "--token", m.token,
			"--node-name", node.Hostname, "--label", fmt.Sprint("rack=r", i), "--taint", "new=yes:PreferNoSchedule",
		}
		t.Cleanup(func() {
			if _, err := os.Stat(string(node.Home().Machine(node.Name))); err == nil {
				node.Run(t, "coracle", "leave")
			}
		})
		node.start()
		m.nodes = append(m.nodes, node)
	}
	for _, node := range m.nodes {
		m.awaitNode(t, node, corev1.ConditionTrue)
	}
}

// api is the server that no step kills while another one runs.
func (m *machines) api() *machine { return m.servers[1] }

func (m *machines) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return m.api().Run(t, append([]string{"kubectl"}, args...)...)
}

func (m *machines) apply(t *testing.T, format string, args ...any) {
	t.Helper()
	cmd := m.api().Command("kubectl", "apply", "-f", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format, args...))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("apply: %v\n%s", err, out)
	}
}

func (m *machines) awaitNode(t *testing.T, node *machine, ready corev1.ConditionStatus) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s has Ready=%s", node.Hostname, ready), func() error {
		found, err := m.api().Client.CoreV1().Nodes().Get(t.Context(), node.Hostname, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(found.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady && c.Status == ready }) {
			return fmt.Errorf("it has %v", found.Status.Conditions)
		}
		return err
	})
}

// deployApp puts a pod on each node, which stays there whatever happens.
func (m *machines) deployApp(t *testing.T) {
	m.apply(t, `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: desk, hostPath: {path: %s, type: Directory}}]
      containers:
      - {name: web, image: %s, args: [serve, ":8080"], volumeMounts: [{name: desk, mountPath: /desk}]}
      - {name: sink, image: %[2]s, args: [sink, ":9000"]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080, nodePort: %d}]}
`, m.desk.Home(), rig.Toolbox, appPort)
	m.awaitAnswers(t, m.nodes, m.nodes)
}

// app waits until the app has a ready pod on each of these nodes, and returns the pods in that order.
func (m *machines) app(t *testing.T, nodes []*machine) (pods []corev1.Pod) {
	t.Helper()
	testenv.Eventually(t, "the app is ready", func() error {
		list, err := m.api().Client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{LabelSelector: "app=web"})
		if pods = nil; err != nil {
			return err
		}
		for _, node := range nodes {
			i := slices.IndexFunc(list.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Hostname && rig.Ready(&pod) })
			if i < 0 {
				return fmt.Errorf("%s has no ready pod among %v", node.Hostname, list.Items)
			}
			pods = append(pods, list.Items[i])
		}
		return nil
	})
	return pods
}

// awaitAnswers waits until the port of each entrance leads to the pods on the nodes, and nowhere else.
func (m *machines) awaitAnswers(t *testing.T, entrances, nodes []*machine) {
	t.Helper()
	m.awaitPods(t, entrances, m.app(t, nodes))
}

func (m *machines) awaitPods(t *testing.T, entrances []*machine, pods []corev1.Pod) {
	t.Helper()
	var want []string
	for _, pod := range pods {
		want = append(want, pod.Name)
	}
	slices.Sort(want)
	for _, entrance := range entrances {
		testenv.Eventually(t, fmt.Sprintf("%s leads to %v", entrance.Hostname, want), func() error {
			var got []string
			for range 40 { // a way to one more pod goes unnoticed once in ten million times
				name, err := m.askApp(entrance, 2*time.Second)
				if err != nil {
					return err
				}
				got = append(got, name)
			}
			if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
				return fmt.Errorf("it leads to %v", got)
			}
			return nil
		})
	}
}

func (m *machines) askApp(entrance *machine, patience time.Duration) (string, error) {
	return fetch(m.desk.Transport(), fmt.Sprintf("http://%s:%d", entrance.Address, appPort), patience)
}

func fetch(transport http.RoundTripper, url string, patience time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), err
}

// awaitText waits until get succeeds with a text that holds want.
func awaitText(t *testing.T, want string, get func() (string, error)) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("there is %q", want), func() error {
		got, err := get()
		if err == nil && !strings.Contains(got, want) {
			return fmt.Errorf("there is %q", got)
		}
		return err
	})
}

func (m *machines) awaitKubectl(t *testing.T, want string, args ...string) {
	t.Helper()
	awaitText(t, want, func() (string, error) { return m.api().Try(append([]string{"kubectl"}, args...)...) })
}

func (m *machines) awaitExec(t *testing.T, want string, pod corev1.Pod, words ...string) {
	t.Helper()
	m.awaitKubectl(t, want, append([]string{"exec", pod.Name, "-c", "web", "--", "toolbox"}, words...)...)
}
