package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/testr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/coracle/coracle/coracletest"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard()) // each manager logs to its own test
	os.Exit(m.Run())
}

// start runs the operator on a cluster of the test's own.
func start(t *testing.T, options ...coracletest.Option) (*coracletest.Cluster, client.Client) {
	t.Helper()
	cluster := coracletest.Start(t, append(options, coracletest.WithCRDs("config/crd"), coracletest.WithWebhooks("config/webhook"))...)
	manager, err := newManager(cluster.Config, ctrl.Options{
		Logger:        testr.New(t),
		WebhookServer: webhook.NewServer(webhook.Options{Host: cluster.Webhook.Host, Port: cluster.Webhook.Port, CertDir: cluster.Webhook.CertDir}),
		// Parallel tests would share the metrics' port and the controller's name.
		Metrics:    metrics.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- manager.Start(ctx) }()
	t.Cleanup(func() {
		stop()
		check(t, <-ended)
	})
	eventually(t, func() error { return manager.GetWebhookServer().StartedChecker()(nil) })
	c, err := client.New(cluster.Config, client.Options{Scheme: manager.GetScheme()})
	check(t, err)
	return cluster, c
}

func website(image string) *Website {
	return &Website{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}, Spec: WebsiteSpec{Image: image}}
}

func TestAWebsiteBecomesReadyAndTakesItsPodsAlong(t *testing.T) {
	t.Parallel()
	_, c := start(t)
	site := website("nginx:1.29")
	check(t, c.Create(t.Context(), site))
	awaitReport(t, c, site, "2 of 2 servers are ready") // the webhook's default

	check(t, c.Delete(t.Context(), site))
	eventually(t, func() error {
		var pods corev1.PodList
		check(t, c.List(t.Context(), &pods))
		if len(pods.Items) > 0 {
			return fmt.Errorf("%d pods are left", len(pods.Items))
		}
		return nil
	})
}

func TestTheWebhookRefusesLatest(t *testing.T) {
	t.Parallel()
	_, c := start(t, coracletest.WithNodeCount(0))
	if err := c.Create(t.Context(), website("nginx:latest")); err == nil || !strings.Contains(err.Error(), "must name a version") {
		t.Errorf("got %v, want the webhook's refusal", err)
	}
}

func TestAWebsiteReportsTheLossOfItsNode(t *testing.T) {
	t.Parallel()
	cluster, c := start(t, coracletest.WithNodeCount(1), coracletest.WithTimeScale(50))
	site := website("nginx:1.29")
	check(t, c.Create(t.Context(), site))
	awaitReport(t, c, site, "2 of 2 servers are ready")

	check(t, cluster.KillNode("node1"))
	awaitReport(t, c, site, "0 of 2 servers are ready")

	_, err := cluster.AddNode(t.Context(), coracletest.Node{})
	check(t, err)
	awaitReport(t, c, site, "2 of 2 servers are ready")
}

func awaitReport(t *testing.T, c client.Client, site *Website, want string) {
	t.Helper()
	eventually(t, func() error {
		check(t, c.Get(t.Context(), client.ObjectKeyFromObject(site), site))
		if ready := meta.FindStatusCondition(site.Status.Conditions, "Ready"); ready == nil || ready.Message != want {
			return fmt.Errorf("the Website reports %+v, want %q", ready, want)
		}
		return nil
	})
}

func eventually(t *testing.T, unmet func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := unmet(); err != nil; err = unmet() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
