package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coracle/coracle/internal/network/publish"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// webBehindService takes the number of replicas, and the Service's type and further fields.
const webBehindService = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: main
        image: toolbox:1
        args: [serve-gracefully, ":8000"]
        ports: [{name: http, containerPort: 8000}]
        readinessProbe: {tcpSocket: {port: http}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, type: %s}
`

func startClientPod(ns *rig.Namespace) {
	ns.Kubectl("run", "client", "--image", rig.Toolbox)
	ns.AwaitPod("client", "is Ready", rig.Ready)
}

func awaitWebAt(t *testing.T, url string) {
	t.Helper()
	testenv.Eventually(t, url+" answers", func() error {
		body, err := rig.Get(url)
		if err == nil && !strings.HasPrefix(body, "web-") {
			return fmt.Errorf("got %q", body)
		}
		return err
	})
}

func TestNoRequestFailsDuringARollingUpdate(t *testing.T) {
	t.Parallel()
	c := rig.Shared(t)
	ns := c.Namespace(t)
	ns.Apply(webBehindService, 3, "NodePort, ports: [{port: 80, targetPort: http}]")
	startClientPod(ns)
	ns.AwaitReady("app=web", 3)
	url := c.AwaitPublished(t, publish.NodePort, ns.Name+"/web").URL
	awaitWebAt(t, url)
	ns.AwaitOutput("^web-", "exec", "client", "--", "toolbox", "get", "http://web")

	// One client is a pod, which uses DNS and its node's proxy. The other is the user.
	ns.Kubectl("run", "load", "--image", rig.Toolbox, "--restart", "Never", "--", "get-until", "http://web", "/tmp/stop", ";", "echo", "none failed", ";", "sleep")
	ns.AwaitOutput("web-", "logs", "load")
	stop, failure := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(failure)
		for range 100_000 {
			if _, err := rig.Get(url); err != nil {
				failure <- err
				return
			}
			select {
			case <-stop:
				return
			case <-t.Context().Done():
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()

	ns.Kubectl("set", "image", "deployment/web", "main=toolbox:2")
	ns.Kubectl("rollout", "status", "deployment/web", "--timeout", testenv.Patience.String())
	fresh := ns.AwaitReady("app=web", 3) // and the old ones have gone
	close(stop)
	if err := <-failure; err != nil {
		t.Errorf("from the user's network: %v", err)
	}
	if _, err := ns.Exec("load", "write", "/tmp/stop"); err != nil {
		t.Fatalf("from a pod: %s", ns.Kubectl("logs", "load"))
	}
	if log := ns.AwaitOutput("none failed", "logs", "load"); !strings.Contains(log, fresh[0].Name) {
		t.Errorf("the pod never reached %s:\n%s", fresh[0].Name, log)
	}
}

func TestPodsAndTheAPIServerReachServices(t *testing.T) {
	t.Parallel()
	c := rig.Shared(t)
	ns := c.Namespace(t)
	startClientPod(ns)
	if _, err := ns.Exec("client", "lookup", "web"); err == nil || !strings.Contains(err.Error(), "no such host") {
		t.Errorf("before the Service exists: %v", err)
	}
	ns.Apply(webBehindService, 1, "ClusterIP, ports: [{port: 80, targetPort: http}]")
	ns.Apply(`
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: web.%s.svc.cluster.local}
---
apiVersion: v1
kind: Pod
metadata: {name: db, labels: {app: db}}
spec:
  hostname: first
  subdomain: db
  containers: [{name: main, image: "toolbox:1", args: [serve, ":8000"], ports: [{containerPort: 8000, hostPort: 18431}]}]
`, ns.Name)
	db := ns.AwaitPod("db", "is Ready", rig.Ready)
	for want, words := range map[string][]string{
		"^web-":                     {"get", "http://web." + ns.Name},
		"^web-.*$":                  {"get", "http://alias"},
		"^" + db.Status.PodIP + "$": {"lookup", "first.db"},
		"^first$":                   {"get", "http://" + db.Status.HostIP + ":18431"},
		"^10.96.0.10$":              {"lookup", "kube-dns.kube-system"},
		"^200 OK$":                  {"get-api", "https://kubernetes.default.svc/api"},
		"^403 Forbidden$":           {"get-api", "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/secrets"},
	} {
		ns.AwaitOutput(want, append([]string{"exec", "client", "--", "toolbox"}, words...)...)
	}
	ns.AwaitOutput("^web-", "get", "--raw", "/api/v1/namespaces/"+ns.Name+"/services/web:80/proxy/")
	ns.AwaitOutput("^first$", "get", "--raw", "/api/v1/namespaces/"+ns.Name+"/pods/db:8000/proxy/")
}

func freeHostPort(t *testing.T) int {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// Two clusters publish the same ports, one of them with ranges and a mapping from a kind file.
// The mapping has an address of its own, where no other test can take its port.
func TestTheWayInToTwoClusters(t *testing.T) {
	t.Parallel()
	mapped, balanced := freeHostPort(t), freeHostPort(t)
	config := filepath.Join(t.TempDir(), "kind.yaml")
	err := os.WriteFile(config, fmt.Appendf(nil, `
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {podSubnet: 172.28.4.0/24, serviceSubnet: 172.29.0.0/26}
nodes:
- role: control-plane
  extraPortMappings: [{containerPort: 30017, hostPort: %d, listenAddress: 127.255.0.17}]
`, mapped), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	own := rig.Start(t, "--config", config)
	var ns *rig.Namespace
	var nodePort publish.Port
	for _, c := range []*rig.Cluster{rig.Shared(t), own} {
		ns = c.Namespace(t)
		ns.Apply(webBehindService, 1, fmt.Sprintf("LoadBalancer, ports: [{port: %d, targetPort: http, nodePort: 30017}]", balanced))
		pod := ns.AwaitReady("app=web", 1)[0]
		external := ns.AwaitOutput(`^127\.`, "get", "service", "web", "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}")
		nodePort = c.AwaitPublished(t, publish.NodePort, ns.Name+"/web")
		for _, url := range []string{fmt.Sprintf("http://%s:%d", external, balanced), nodePort.URL} {
			awaitWebAt(t, url)
			if body, _ := rig.Get(url); body != pod.Name {
				t.Errorf("%s reaches %s, want %s", url, body, pod.Name)
			}
		}
	}
	ns.AwaitOutput("HostPortUnavailable.*127.0.0.1:30017/TCP is in use on this machine, so port .* is published at "+nodePort.URL, "events")
	ns.AwaitOutput(`^172\.28\.4\.\d+ 172\.29\.0\.\d+$`, "get", "pods,services", "-o", "jsonpath={.items[0].status.podIP} {.items[1].spec.clusterIP}")

	for _, part := range [][2]string{{"host", ""}, {"agent", own.Node("control-plane")}} {
		awaitWebAt(t, fmt.Sprint("http://127.255.0.17:", mapped))
		if err := syscall.Kill(own.PID(t, part[0], part[1]), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
	}
	// New processes follow the change to a new pod.
	old := ns.AwaitReady("app=web", 1)[0]
	ns.Kubectl("delete", "pod", old.Name)
	awaitWebAt(t, fmt.Sprint("http://127.255.0.17:", mapped))
	awaitWebAt(t, own.AwaitPublished(t, publish.LoadBalancer, ns.Name+"/web").URL)
}
