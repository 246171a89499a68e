package coracletest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/coracletest"
	"github.com/coracle/coracle/internal/testenv"
)

// These tests look at the whole process, so none is parallel.

func TestParallelClustersAreSeparateAndLeaveNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("clusters", func(t *testing.T) {
		for i := range 3 {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				t.Parallel()
				in := runInner(t, func(t testing.TB) {
					c := coracletest.Start(t, coracletest.WithNodeCount(1), coracletest.WithCRDs("testdata/crds", "testdata/webhooks"), coracletest.WithWebhooks("testdata/webhooks"))
					serveWebhooks(t, c.Webhook)
					// In a cluster that was shared, these names would be taken.
					check(t, errors.Join(createCustom(t, c, "v1", "Widget", nil), createCustom(t, c, "v2", "Gadget", nil)))
					deploy(t, c, "default", "web", 1, nil)
					awaitPods(t, c, "web", "node1")
					_, err := c.AddNode(t.Context(), coracletest.Node{})
					check(t, errors.Join(err, c.KillNode("node1")))
					watch, err := clientOf(c).CoreV1().Pods("").Watch(context.Background(), metav1.ListOptions{})
					check(t, err)
					go func() {
						for range watch.ResultChan() { // it is left to the cluster to end this
						}
					}()
					_, err = clientOf(c).Discovery().OpenAPIV3().Paths()
					check(t, err)
					t.Errorf("on purpose")
				})
				if !strings.Contains(in.log.String(), "on purpose") || strings.Contains(in.log.String(), "the cluster failed") {
					t.Error(&in.log)
				}
			})
		}
	})
	t.Run("stopped at once", func(t *testing.T) { coracletest.Start(t, coracletest.WithNodeCount(0)) })
	testenv.Eventually(t, "the clusters' goroutines have ended", func() error { return goleak.Find(before) })
}

func processState() string {
	percent := debug.SetGCPercent(100)
	debug.SetGCPercent(percent)
	return fmt.Sprint(percent, debug.SetMemoryLimit(-1), feature.DefaultFeatureGate, len(os.Environ()))
}

// untouched is taken before any test has started a cluster.
var untouched = processState()

func TestStartLeavesTheProcessAsItWas(t *testing.T) {
	coracletest.Start(t, coracletest.WithNodeCount(0))
	if now := processState(); now != untouched {
		t.Errorf("was %s\nis  %s", untouched, now)
	}
	flag.VisitAll(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			t.Errorf("something registered the flag -%s", f.Name)
		}
	})
}

func TestImportsNothingThatNeedsRootOrTakesTheProcessOver(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}} {{if and .CgoFiles (not .Standard)}}needs-cgo{{end}}").Output()
	check(t, err)
	for line := range strings.Lines(string(out)) {
		unwanted := []string{"needs-cgo", "opencontainers/runc", "vishvananda", "coracle/internal/startup", "cluster/early", "controller-runtime"}
		if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(line, part) }) {
			t.Errorf("coracletest imports %s", line)
		}
	}
}

func TestOnlyTheTestsOwnLinesAreLogged(t *testing.T) {
	const mode = "CORACLETEST_LOGGER"
	if logger := os.Getenv(mode); logger != "" {
		if logger == "own" {
			klog.SetLogger(funcr.New(func(_, line string) { fmt.Println("own logger:", line) }, funcr.Options{}))
		}
		c := coracletest.Start(t, coracletest.WithNodeCount(1), coracletest.WithCRDs("testdata/crds/widgets.yaml"))
		check(t, createCustom(t, c, "v1", "Widget", nil))
		deploy(t, c, "default", "web", 1, nil)
		awaitPods(t, c, "web", "node1")
		klog.Infof("plain")
		klog.Background().Info("structured")
		klog.V(1).InfoS("too verbose")
		return
	}
	run := func(logger string) string {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), mode+"="+logger, "CORACLE_TEST_LOG=")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return string(out)
	}
	out, _, _ := strings.Cut(run("default"), "PASS\n")
	if strings.Count(out, "\n") != 2 || strings.Count(out, "process_test.go:") != 2 {
		t.Errorf("want the test's two lines with their places, got:\n%s", out)
	}
	if out := run("own"); !strings.Contains(out, `own logger: "level"=0 "msg"="structured"`) {
		t.Errorf("the test's own logger did not get its line:\n%s", out)
	}
}
