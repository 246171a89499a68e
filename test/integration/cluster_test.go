// Package integration tests the API server, the scheduler and the controllers
// together, in the test's own process and with no containers.
package integration

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/cluster/controlplane"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/testenv"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	if os.Getenv("CORACLE_TEST_LOG") == "" {
		klog.SetLogger(logr.Discard())
	}
	os.Exit(m.Run())
}

// cluster is a control plane of one test's own.
type cluster struct {
	kubernetes.Interface
	// Config is the administrator's, over TLS on loopback.
	Config  *rest.Config
	Dir     spec.Dir
	Spec    *spec.Cluster
	Secrets *pki.Secrets

	stop func()
}

// startCluster starts a control plane, after the changes have been made to its description.
func startCluster(t testing.TB, changes ...func(*spec.Cluster)) *cluster {
	t.Helper()
	c := &cluster{
		Dir:     spec.Home(t.TempDir()).Cluster("test"),
		Spec:    &spec.Cluster{Format: spec.Format, Name: "test", API: netip.AddrPortFrom(spec.Loopback(), 0), Network: addressing.Default(), Offline: true},
		Secrets: must(pki.NewSecrets())(t),
	}
	for _, change := range changes {
		change(c.Spec)
	}
	check(t, os.MkdirAll(string(c.Dir), 0o700))
	check(t, c.Dir.SaveSecrets(c.Secrets))
	c.start(t)
	t.Cleanup(func() { c.stop() })
	return c
}

// restart stops the control plane and starts it again, on the same state and address.
func (c *cluster) restart(t testing.TB) {
	t.Helper()
	c.stop()
	c.start(t)
}

func (c *cluster) start(t testing.TB) {
	t.Helper()
	listener := must(net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(c.Spec.API)))(t)
	c.Spec.API = netip.MustParseAddrPort(listener.Addr().String())
	check(t, c.Dir.Save(c.Spec))
	c.Config = c.configFor(t, pki.Identity{User: "kubernetes-admin", Groups: []string{"system:masters"}})
	c.Interface = must(kubernetes.NewForConfig(c.Config))(t)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	c.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() {
		config := controlplane.Config{Dir: c.Dir, Cluster: c.Spec, Secrets: c.Secrets, Listeners: []net.Listener{listener}}
		if err := controlplane.Run(ctx, config); err != nil {
			t.Errorf("control plane: %v", err)
		}
		_ = listener.Close() // so that a failed start fails requests too
	})
	c.awaitAccount(t, metav1.NamespaceDefault)
}

// configFor reaches the API as someone else.
func (c *cluster) configFor(t testing.TB, id pki.Identity) *rest.Config {
	pair := must(c.Secrets.Cluster.Issue(id))(t)
	return &rest.Config{
		Host:            "https://" + c.Spec.API.String(),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.Secrets.Cluster.PEM.Cert, CertData: pair.Cert, KeyData: pair.Key},
		QPS:             -1,
	}
}

var namespaces atomic.Int64

// namespace makes a namespace that is ready for pods.
func (c *cluster) namespace(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("ns%d", namespaces.Add(1))
	must(c.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
	c.awaitAccount(t, name)
	return name
}

func (c *cluster) awaitAccount(t testing.TB, namespace string) {
	t.Helper()
	testenv.Eventually(t, "namespace "+namespace+" has its service account", func() error {
		_, err := c.CoreV1().ServiceAccounts(namespace).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
}

// must unwraps a result: must(client.Get(...))(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
