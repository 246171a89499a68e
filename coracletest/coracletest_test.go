package coracletest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/coracletest"
	"github.com/coracle/coracle/internal/testenv"
)

func TestDeploymentsBecomeReadyAndNamespacesGo(t *testing.T) {
	t.Parallel()
	c := coracletest.Start(t)
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	check(t, err)
	namespaces := kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces()
	_, err = namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, metav1.CreateOptions{})
	check(t, err)
	deploy(t, c, "shop", "web", 3, nil)
	awaitPods(t, c, "web", "node1", "node2", "node3")
	check(t, namespaces.Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	testenv.Eventually(t, "the namespace is gone", func() error {
		if _, err := namespaces.Get(t.Context(), "shop", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is not: %w", err)
		}
		return nil
	})
}

func TestNodesAreAddedKilledAndDrained(t *testing.T) {
	t.Parallel()
	pool := map[string]string{"pool": "web"}
	taint := corev1.Taint{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}
	c := coracletest.Start(t, coracletest.WithTimeScale(100), coracletest.WithNodes(
		coracletest.Node{Labels: pool}, coracletest.Node{Name: "node1", Labels: pool, Taints: []corev1.Taint{taint}, CPU: "500m", Memory: "1Gi"}))
	small, err := clientOf(c).CoreV1().Nodes().Get(t.Context(), "node1", metav1.GetOptions{})
	check(t, err)
	if size := fmt.Sprint(small.Status.Capacity.Cpu(), small.Status.Capacity.Memory()); size != "500m 1Gi" {
		t.Errorf("node1 has %s", size)
	}
	deploy(t, c, "default", "web", 1, pool)
	awaitPods(t, c, "web", "node2")

	if name, err := c.AddNode(t.Context(), coracletest.Node{Labels: pool}); name != "node3" || err != nil {
		t.Fatalf("added %q: %v", name, err)
	}
	check(t, c.KillNode("node2"))
	awaitPods(t, c, "web", "node3")
	_, err = c.AddNode(t.Context(), coracletest.Node{Name: "node2"})
	check(t, err)
	check(t, c.DrainNode(t.Context(), "node3"))
	awaitPods(t, c, "web", "node2")

	_, err = c.AddNode(t.Context(), coracletest.Node{Name: "node2"})
	wantError(t, err, `already has a node "node2"`)
	wantError(t, c.KillNode("node22"), `no simulated node "node22"`)
	wantError(t, c.DrainNode(t.Context(), "node22"), "not found")
}

func TestDrainNamesTheBudgetThatBlocksIt(t *testing.T) {
	t.Parallel()
	c := coracletest.Start(t, coracletest.WithNodeCount(1))
	_, err := clientOf(c).PolicyV1().PodDisruptionBudgets("default").Create(t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "all"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{}},
	}, metav1.CreateOptions{})
	check(t, err)
	deploy(t, c, "default", "web", 1, nil)
	awaitPods(t, c, "web", "node1")
	testenv.Eventually(t, "a drain gets as far as the budget", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if err := c.DrainNode(ctx, "node1"); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "disruption budget") {
			return fmt.Errorf("it ends with %w", err)
		}
		return nil
	})
	awaitPods(t, c, "web", "node1")
}

func TestAFailedTestSaysWhy(t *testing.T) {
	t.Parallel()
	log := runInner(t, func(t testing.TB) {
		c := coracletest.Start(t, coracletest.WithNodeCount(1), coracletest.WithCRDs("testdata/crds"))
		check(t, createCustom(t, c, "v1", "Widget", map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "False", "message": "out of sprockets"}}}))
		deploy(t, c, "default", "fine", 1, nil)
		deploy(t, c, "default", "stuck", 1, map[string]string{"disk": "ssd"})
		awaitPods(t, c, "fine", "node1")
		testenv.Eventually(t, "both Deployments have their status", func() error {
			fine, _ := clientOf(c).AppsV1().Deployments("default").Get(t.Context(), "fine", metav1.GetOptions{})
			stuck, _ := clientOf(c).AppsV1().Deployments("default").Get(t.Context(), "stuck", metav1.GetOptions{})
			if fine.Status.AvailableReplicas+stuck.Status.Replicas != 2 {
				return errors.New("not yet")
			}
			return nil
		})
		t.Errorf("on purpose")
	}).log.String()
	t.Log(log)
	for _, want := range []string{"why deployment/stuck -n default", "disk=ssd", "why widget/one", "out of sprockets"} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q", want)
		}
	}
	if got := strings.Count(log, "$ why"); got != 2 {
		t.Errorf("the log has %d explanations, want one for each of the two problems", got)
	}
}

func TestBadOptionsFailTheTest(t *testing.T) {
	t.Parallel()
	node := func(n coracletest.Node) coracletest.Option { return coracletest.WithNodes(n) }
	for want, option := range map[string]coracletest.Option{
		"WithNodeCount takes 0 to 10000, not -1": coracletest.WithNodeCount(-1),
		"WithTimeScale takes 1 to 1000, not 0":   coracletest.WithTimeScale(0),
		`"Big" cannot be a name`:                 node(coracletest.Node{Name: "Big"}),
		`Memory: "2 GB" is not a quantity`:       node(coracletest.Node{Memory: "2 GB"}),
		"CPU must be more than 0":                node(coracletest.Node{CPU: "0"}),
		`label "a b"`:                            node(coracletest.Node{Labels: map[string]string{"a b": ""}}),
		`taint "gpu": its effect is one of`:      node(coracletest.Node{Taints: []corev1.Taint{{Key: "gpu"}}}),
		`already has a node "a"`:                 coracletest.WithNodes(coracletest.Node{Name: "a"}, coracletest.Node{Name: "a"}),
		"testdata/none":                          coracletest.WithCRDs("testdata/none"),
		"folders in it are not searched":         coracletest.WithCRDs("testdata"),
		"holds no MutatingWebhookConfiguration":  coracletest.WithWebhooks("testdata/crds"),
	} {
		if in := runInner(t, func(t testing.TB) { coracletest.Start(t, option) }); !in.failed || !strings.Contains(in.log.String(), want) {
			t.Errorf("got %q, want a failure with %q", &in.log, want)
		}
	}
}

// BenchmarkStart times Start alone, and not the clean-up. docs/coracletest.md has its goal.
func BenchmarkStart(b *testing.B) {
	for name, options := range map[string][]coracletest.Option{
		"plain": nil,
		"crds":  {coracletest.WithCRDs("testdata/crds"), coracletest.WithWebhooks("testdata/webhooks")},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				in := runInner(b, func(t testing.TB) {
					coracletest.Start(t, options...)
					b.StopTimer()
				})
				if in.failed {
					b.Fatal(&in.log)
				}
				b.StartTimer()
			}
		})
	}
}
