// Package coracletest gives a Go test a Kubernetes cluster of its own, in the
// test's process.
//
// The cluster has an API server, a scheduler, the workload controllers, garbage
// collection and simulated nodes, so Deployments become ready and namespaces go
// away. No container runs. It needs no root, cgo or other program.
//
//	func TestOperator(t *testing.T) {
//		t.Parallel()
//		cluster := coracletest.Start(t, coracletest.WithCRDs("config/crd/bases"))
//		client := kubernetes.NewForConfigOrDie(cluster.Config)
//		...
//	}
//
// Importing the package keeps the log lines of the API server's libraries out
// of klog's output, unless klog is given a logger or CORACLE_TEST_LOG is set.
package coracletest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/inprocess"
	"github.com/coracle/coracle/internal/cluster/kubeconfig"
	"github.com/coracle/coracle/internal/timescale"
)

// startPatience allows for the race detector on a crowded machine.
const startPatience = 3 * time.Minute

// Cluster is a running cluster. Its methods may be called from several goroutines.
type Cluster struct {
	// Config reaches the API as an administrator, with no rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file that does the same, for kubectl or helm.
	Kubeconfig string
	// Webhook is where the cluster calls the test's webhooks.
	Webhook WebhookServer

	plane *inprocess.Cluster
	rack  *fleet.Rack

	mu    sync.Mutex
	nodes map[string]fleet.Node
}

// Start returns a new cluster whose nodes are Ready and whose custom resources
// are served, or fails the test. The cluster and its files go when the test and
// its subtests have ended. If the test has failed, its log first gets the reason
// why each object that is not ready is so.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	c := &Cluster{nodes: map[string]fleet.Node{}}
	if err := c.start(t, newSettings(options)); err != nil {
		t.Fatalf("coracletest: %v", err)
	}
	return c
}

func (c *Cluster) start(t testing.TB, s settings) error {
	t.Helper()
	if s.err != nil {
		return s.err
	}
	definitions, err := readObjects(t, s.crds, definitionKind)
	if err != nil {
		return fmt.Errorf("WithCRDs: %w", err)
	}
	webhooks, err := readObjects(t, s.webhooks, mutatingKind, validatingKind)
	if err != nil {
		return fmt.Errorf("WithWebhooks: %w", err)
	}
	nodes, err := c.enrol(s.nodes...)
	if err != nil {
		return fmt.Errorf("WithNodes: %w", err)
	}
	ctx, cancel := context.WithTimeout(quietly(context.Background()), startPatience)
	defer cancel()
	if err := c.startControlPlane(ctx, t, timescale.Scale(s.timeScale)); err != nil {
		return err
	}
	if err := c.rack.On(nodes...); err != nil {
		return err
	}
	if err := errors.Join(c.writeKubeconfig(), c.prepareWebhookServer()); err != nil {
		return err
	}
	if err := c.installDefinitions(ctx, definitions); err != nil {
		return err
	}
	if err := c.awaitReady(ctx, time.Time{}, nodes...); err != nil {
		return err
	}
	// These come last, since nothing answers them yet.
	return c.installWebhooks(ctx, webhooks)
}

// startControlPlane also makes the rack, and has the test end both.
func (c *Cluster) startControlPlane(ctx context.Context, t testing.TB, scale timescale.Scale) (err error) {
	t.Helper()
	if c.plane, err = inprocess.New(t.TempDir()); err != nil {
		return err
	}
	c.plane.Spec.TimeScale = scale
	if err := c.plane.Start(ctx); err != nil {
		return err
	}
	power, cut := context.WithCancel(context.WithoutCancel(ctx))
	c.Config, c.rack = rest.CopyConfig(c.plane.Config), c.plane.NewRack(power)
	t.Cleanup(func() {
		t.Helper()
		if t.Failed() {
			t.Log(c.explainUnready())
		}
		cut()
		if err := errors.Join(c.rack.Wait(), c.plane.Stop()); err != nil {
			t.Errorf("coracletest: the cluster failed: %v", err)
		}
	})
	return nil
}

func (c *Cluster) writeKubeconfig() error {
	c.Kubeconfig = c.plane.Dir.Kubeconfig()
	return kubeconfig.Add(c.Kubeconfig, kubeconfig.Entry{
		Name: "coracletest", Server: c.Config.Host, CA: c.Config.CAData, Cert: c.Config.CertData, Key: c.Config.KeyData,
	})
}
