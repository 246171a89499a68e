// Package integration tests the API server, the scheduler and the controllers
// together, in the test's own process and with no containers.
package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/cluster/inprocess"
	"github.com/coracle/coracle/internal/cluster/spec"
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
	store.SetGates() // as the program does
	os.Exit(m.Run())
}

// cluster is a control plane of one test's own: the one that coracletest is built on.
type cluster struct {
	kubernetes.Interface
	*inprocess.Cluster
}

// startCluster starts a control plane, after the changes have been made to its description.
func startCluster(t testing.TB, changes ...func(*spec.Cluster)) *cluster {
	t.Helper()
	c := &cluster{Cluster: must(inprocess.New(t.TempDir()))(t)}
	for _, change := range changes {
		change(c.Spec)
	}
	c.start(t)
	t.Cleanup(func() { check(t, c.Stop()) })
	return c
}

// restart stops the control plane and starts it again, on the same state and address.
func (c *cluster) restart(t testing.TB) {
	t.Helper()
	check(t, c.Stop())
	c.start(t)
}

func (c *cluster) start(t testing.TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	check(t, c.Start(ctx))
	c.Interface = c.Client
}

// configFor reaches the API as someone else.
func (c *cluster) configFor(t testing.TB, id pki.Identity) *rest.Config {
	return must(c.ConfigFor(id))(t)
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
