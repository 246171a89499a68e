package coracletest_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/coracletest"
	"github.com/coracle/coracle/internal/testenv"
)

// inner is a test whose failure and log the real one can look at.
type inner struct {
	testing.TB
	failed   bool
	log      strings.Builder
	cleanups []func()
}

func runInner(t testing.TB, body func(testing.TB)) *inner {
	in := &inner{TB: t}
	var running sync.WaitGroup
	running.Go(func() { body(in) })
	running.Wait()
	for _, cleanup := range slices.Backward(in.cleanups) {
		cleanup()
	}
	return in
}

func (in *inner) Cleanup(f func())             { in.cleanups = append(in.cleanups, f) }
func (in *inner) Failed() bool                 { return in.failed }
func (in *inner) Log(args ...any)              { fmt.Fprintln(&in.log, args...) }
func (in *inner) Logf(f string, args ...any)   { in.Log(fmt.Sprintf(f, args...)) }
func (in *inner) Errorf(f string, args ...any) { in.Logf(f, args...); in.failed = true }
func (in *inner) Fatalf(f string, args ...any) { in.Errorf(f, args...); runtime.Goexit() }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func clientOf(c *coracletest.Cluster) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(c.Config)
}

// deploy makes a Deployment whose pods have the label app=name.
func deploy(t testing.TB, c *coracletest.Cluster, namespace, name string, replicas int32, nodeSelector map[string]string) {
	t.Helper()
	labels := map[string]string{"app": name}
	_, err := clientOf(c).AppsV1().Deployments(namespace).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{NodeSelector: nodeSelector, Containers: []corev1.Container{{Name: "app", Image: "any"}}},
		}},
	}, metav1.CreateOptions{})
	check(t, err)
}

// awaitPods waits until the app's Ready pods are on these nodes, one name for each.
func awaitPods(t testing.TB, c *coracletest.Cluster, app string, nodes ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(app, " is Ready on ", nodes), func() error {
		pods, err := clientOf(c).CoreV1().Pods("").List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		check(t, err)
		var got []string
		for _, pod := range pods.Items {
			if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
				got = append(got, pod.Spec.NodeName)
			}
		}
		if slices.Sort(got); !slices.Equal(got, nodes) {
			return fmt.Errorf("it is on %v", got)
		}
		return nil
	})
}

// createCustom makes an object of the group example.com, called one.
func createCustom(t testing.TB, c *coracletest.Cluster, version, kind string, status any) error {
	resource := schema.GroupVersionResource{Group: "example.com", Version: version, Resource: strings.ToLower(kind) + "s"}
	object := map[string]any{"apiVersion": resource.GroupVersion().String(), "kind": kind, "metadata": map[string]any{"name": "one"}}
	if status != nil {
		object["status"] = status
	}
	_, err := dynamic.NewForConfigOrDie(c.Config).Resource(resource).Namespace("default").Create(t.Context(), &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	return err
}
