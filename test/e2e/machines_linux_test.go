package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/etcdtest"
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

// join makes the host a node of its own name, until the test ends.
func (m *machine) join(t *testing.T, args ...string) {
	m.Run(t, "coracle", "image", "load", rig.ToolboxArchive(t))
	m.before = stateOf(t, m.Host)
	m.command = append([]string{"coracle", "join", "--node-name", m.Hostname}, args...)
	t.Cleanup(func() {
		if _, err := os.Stat(string(m.Home().Machine(m.Name))); err == nil {
			m.Run(t, "coracle", "leave")
		}
	})
	m.start()
}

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
	if t.Run("faults", m.faults) && t.Run("no server", m.noServer) && t.Run("dead parts", m.deadParts) && t.Run("new address", m.newAddress) {
		t.Run("leave", m.leave)
	}
}

// TestOneMachineIsServerAndNode has the embedded etcd, a firewall, and certificates that last a minute.
func TestOneMachineIsServerAndNode(t *testing.T) {
	t.Parallel()
	m := &machines{network: rig.NewNetwork(t, 1500)}
	m.desk = m.network.Host("desk")
	host := m.network.Host("solo")
	server, node := &machine{Host: host}, &machine{Host: host}
	server.command = []string{"coracle", "server", "--listen", host.Address.String(), "--node-certificate-life", "1m"}
	m.servers, m.nodes = []*machine{server}, []*machine{node}
	m.startServer(t, server)
	it.Check(t, host.Do(func() error { // as Docker's, which would pass no packet between pods
		rules := new(nftables.Conn)
		rules.AddChain(&nftables.Chain{
			Table: rules.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "filter"}), Name: "FORWARD", Type: nftables.ChainTypeFilter,
			Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop),
		})
		return rules.Flush()
	}))
	node.join(t, server.url(6443), "--token", host.Run(t, "coracle", "token", "create"))
	awaitText(t, "firewall drops what it does not know (ip filter FORWARD)", func() (string, error) { return node.Output(), nil })
	m.kubectl(t, "run", "p", "--image", rig.Toolbox, "--", "get-api", "https://kubernetes.default/api", ";", "sleep")
	m.awaitKubectl(t, "200 OK", "logs", "p")

	served := func() (*x509.Certificate, error) {
		conn, err := m.desk.Dial(t.Context(), "tcp", host.Address.String()+":10250")
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
		if err := secure.Handshake(); err != nil {
			return nil, err
		}
		return secure.ConnectionState().PeerCertificates[0], nil
	}
	first, err := served()
	it.Check(t, err)
	time.Sleep(time.Until(first.NotAfter.Add(time.Second)))
	m.awaitHeartbeats(t, node)
	m.awaitKubectl(t, "200 OK", "logs", "p")
	m.kubectl(t, "run", "later", "--image", rig.Toolbox)
	m.awaitKubectl(t, "Running", "get", "pod", "later")
	if said := host.Run(t, "coracle", "leave") + m.kubectl(t, "get", "nodes", "-o", "name"); said != "" {
		t.Errorf("after leaving: %s", said)
	}
	if state := stateOf(t, host); state["table filter"] != node.before["table filter"] || state["table filter"] == "" {
		t.Errorf("the firewall has gone: %v", state)
	}
}

func (m *machines) startEtcd(t *testing.T) {
	var addresses, peers, endpoints []string
	for i := range 3 {
		member := &machine{Host: m.network.Host(fmt.Sprint("etcd", i))}
		m.etcd, addresses = append(m.etcd, member), append(addresses, member.Address.String())
		peers, endpoints = append(peers, member.Hostname+"="+member.url(2380)), append(endpoints, member.url(2379))
	}
	files := etcdtest.NewFiles(t, addresses...)
	for _, member := range m.etcd {
		flags := etcdtest.Args(files, member.Hostname, filepath.Join(string(member.Home()), "data"), member.url(2379), member.url(2380), strings.Join(peers, ","))
		member.command = append([]string{etcdtest.Program(t)}, flags...)
		member.start()
	}
	var err error
	m.etcdTLS, err = rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key}})
	it.Check(t, err)
	m.etcdFlags = []string{"--etcd-endpoints", strings.Join(endpoints, ","), "--etcd-cafile", files.CA, "--etcd-certfile", files.Cert, "--etcd-keyfile", files.Key}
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
		node.join(t, m.servers[0].url(6443), "--token", m.token, "--label", fmt.Sprint("rack=r", i), "--taint", "new=yes:PreferNoSchedule")
		m.nodes = append(m.nodes, node)
	}
	for _, node := range m.nodes {
		m.awaitNode(t, node, corev1.ConditionTrue)
	}
}

// api is the server that the test asks, and the last to be killed.
func (m *machines) api() *machine { return m.servers[len(m.servers)-1] }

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
      volumes: [{name: desk, hostPath: {path: %s, type: Directory}}, {name: proc, hostPath: {path: /proc}}]
      containers:
      - name: web
        image: %s
        args: [serve, ":8080"]
        ports: [{containerPort: 8080, hostPort: 80}]
        volumeMounts: [{name: desk, mountPath: /desk}, {name: proc, mountPath: /machine, readOnly: true}]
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
