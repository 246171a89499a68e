package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"k8s.io/client-go/transport"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// serveOn answers on a port of a host until the test ends, and returns the address.
func serveOn(t *testing.T, host *rig.Host, address string, handler http.Handler) string {
	listener := host.Listen(t, address)
	go func() { _ = http.Serve(listener, handler) }()
	return listener.Addr().String()
}

func (m *machines) use(t *testing.T) {
	pods := m.app(t, m.nodes)
	near, far := pods[0], pods[2]
	t.Run("the node is as it was described", func(t *testing.T) {
		m.awaitKubectl(t, fmt.Sprintf("r2 new=yes:PreferNoSchedule %s", m.nodes[2].Address), "get", "node", "node2", "-o",
			`jsonpath={.metadata.labels.rack} {.spec.taints[0].key}={.spec.taints[0].value}:{.spec.taints[0].effect} {.status.addresses[0].address}`)
	})
	t.Run("pods, Services and DNS", func(t *testing.T) {
		m.awaitExec(t, far.Name, near, "get", "http://"+far.Status.PodIP+":8080")
		m.awaitExec(t, far.Name, near, "get", "http://web")
		m.awaitExec(t, "200 OK", near, "get-api", "https://kubernetes.default/api")
		awaitText(t, far.Name, func() (string, error) {
			return fetch(m.nodes[0].Transport(), "http://"+far.Status.PodIP+":8080", 5*time.Second)
		})
	})
	t.Run("big packets fit the underlay", func(t *testing.T) {
		m.awaitExec(t, fmt.Sprint(underlayMTU-50), near, "cat", "/sys/class/net/eth0/mtu")
		m.awaitExec(t, "s", near, "send", far.Status.PodIP+":9000", "4000000")
		var counters []byte
		it.Check(t, m.nodes[0].Do(func() (err error) {
			counters, err = os.ReadFile("/proc/thread-self/net/snmp")
			return err
		}))
		if lines := strings.Split(string(counters), "\n"); !strings.Contains(lines[0], " FragCreates") {
			t.Errorf("the counters are %s", lines[0])
		} else {
			for i, counter := range strings.Fields(lines[0]) {
				if value := strings.Fields(lines[1])[i]; strings.HasPrefix(counter, "Frag") && value != "0" {
					t.Errorf("%s is %s", counter, value)
				}
			}
		}
	})
	t.Run("the way out, and no way through", func(t *testing.T) {
		outside := serveOn(t, m.desk, m.desk.Address.String()+":0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "from", r.RemoteAddr, strings.Repeat("x", 10*underlayMTU), "whole")
		}))
		m.awaitExec(t, fmt.Sprintf("from %s:", m.nodes[0].Address), near, "get", "http://"+outside)
		service := m.kubectl(t, "get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
		for _, inside := range []string{near.Status.PodIP + ":8080", service + ":80", "10.96.0.10:53"} {
			m.network.Route(t, netip.PrefixFrom(netip.MustParseAddrPort(inside).Addr(), 32), m.nodes[0].Host)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			if conn, err := m.desk.Dial(ctx, "tcp", inside); err == nil {
				t.Errorf("a neighbour reaches %s through a node (%v)", inside, conn.Close())
			}
			cancel()
		}
	})
	t.Run("logs, metrics, proxies and port-forward", func(t *testing.T) {
		m.awaitKubectl(t, "serving on :8080", "logs", far.Name, "-c", "web")
		m.awaitKubectl(t, far.Name, "top", "pod", far.Name)
		m.awaitKubectl(t, "Mi", "top", "node", "node2")
		m.awaitKubectl(t, far.Name, "get", "--raw", "/api/v1/namespaces/default/pods/"+far.Name+":8080/proxy/")
		m.awaitKubectl(t, "web-", "get", "--raw", "/api/v1/namespaces/default/services/web:80/proxy/")
		forward := m.api().Start("kubectl", "port-forward", "--address", "127.0.0.1", far.Name, "18080:8080")
		defer forward.Kill()
		awaitText(t, far.Name, func() (string, error) { return fetch(m.api().Transport(), "http://127.0.0.1:18080", 10*time.Second) })
	})
	t.Run("a webhook's pod is reached", func(t *testing.T) {
		m.apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: web}
webhooks:
- name: web.example.com
  clientConfig: {service: {namespace: default, name: web, port: 80}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  sideEffects: None
  admissionReviewVersions: [v1]`)
		defer m.kubectl(t, "delete", "validatingwebhookconfiguration", "web")
		// The app does not speak TLS, which only a server that has reached it can know.
		awaitText(t, "server gave HTTP response to HTTPS client", func() (string, error) {
			_, err := m.api().Try("kubectl", "create", "secret", "generic", "s", "--dry-run=server")
			return fmt.Sprint(err), nil
		})
	})
	t.Run("the agent asks who calls", func(t *testing.T) {
		stranger := m.desk.Transport()
		stranger.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
		awaitText(t, "Unauthorized", func() (string, error) { return fetch(stranger, m.nodes[0].url(10250)+"/pods", 10*time.Second) })
		account := transport.NewBearerAuthRoundTripper(m.kubectl(t, "create", "token", "default"), stranger)
		awaitText(t, "Forbidden (user=system:serviceaccount:default:default", func() (string, error) {
			return fetch(account, m.nodes[0].url(10250)+"/pods", 10*time.Second)
		})
	})
	t.Run("hostPath is the machine's", func(t *testing.T) {
		m.awaitExec(t, os.Args[0], far, "cat", fmt.Sprintf("/machine/%d/cmdline", os.Getpid()))
		m.awaitExec(t, "", far, "write", "/desk/note", "hello")
		if note, err := os.ReadFile(filepath.Join(string(m.desk.Home()), "note")); !strings.HasPrefix(string(note), "hello") {
			t.Errorf("got %q (%v)", note, err)
		}
	})
	t.Run("a pulled image, the host's network and a volume", m.useTheMachine)
}

func (m *machines) useTheMachine(t *testing.T) {
	node := m.nodes[1]
	tag, err := name.NewTag(serveOn(t, node.Host, "127.0.0.1:0", registry.New(registry.Logger(log.New(io.Discard, "", 0)))) + "/pulled:1")
	it.Check(t, err)
	toolbox, err := tarball.ImageFromPath(rig.ToolboxArchive(t), new(name.MustParseReference(rig.Toolbox).(name.Tag)))
	it.Check(t, err)
	it.Check(t, remote.Write(tag, toolbox, remote.WithTransport(node.Transport())))
	m.apply(t, `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: machine}
spec:
  nodeSelector: {rack: r1}
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers:
  - {name: main, image: %q, args: [write, /data/kept, "yes", ";", serve, ":8081"], volumeMounts: [{name: data, mountPath: /data}]}`, tag)
	hostname, err := os.Hostname()
	it.Check(t, err)
	awaitText(t, hostname, func() (string, error) {
		return fetch(m.desk.Transport(), "http://"+net.JoinHostPort(node.Address.String(), "8081"), 5*time.Second)
	})
	m.awaitKubectl(t, m.app(t, m.nodes)[2].Name, "exec", "machine", "--", "toolbox", "get", "http://web")
	volume := m.kubectl(t, "get", "pv", "-o", "jsonpath={.items[0].spec.hostPath.path}")
	_, err = os.Stat(filepath.Join(volume, "kept"))
	it.Check(t, err)
	m.kubectl(t, "delete", "pod/machine", "pvc/data", "--wait=false")
	testenv.Eventually(t, "the volume has gone from the node", func() error {
		if _, err := os.Stat(volume); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is there (%v)", volume, err)
		}
		return nil
	})
}
