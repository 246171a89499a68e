package rig

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/testenv"
)

// Namespace is one test's own namespace.
type Namespace struct {
	Name    string
	Cluster *Cluster
	t       testing.TB
}

// Namespace makes a namespace that is ready for pods, and is deleted when the test ends.
func (c *Cluster) Namespace(t testing.TB) *Namespace {
	t.Helper()
	ns := &Namespace{Name: fmt.Sprintf("ns%d", serial.Add(1)), Cluster: c, t: t}
	if _, err := c.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := ns.Try("get", "pods,events", "-o", "wide")
			t.Logf("namespace %s:\n%s", ns.Name, state)
		}
		// The test may have stopped the cluster.
		_ = c.Client.CoreV1().Namespaces().Delete(context.Background(), ns.Name, metav1.DeleteOptions{})
	})
	testenv.Eventually(t, "the namespace has its service account", func() error {
		_, err := c.Client.CoreV1().ServiceAccounts(ns.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return ns
}

func (ns *Namespace) kubectl(args []string) []string {
	return slices.Concat([]string{"kubectl", "--namespace", ns.Name}, args)
}

// Try runs kubectl in the namespace, as Cluster.Try does.
func (ns *Namespace) Try(args ...string) (string, error) { return ns.Cluster.Try(ns.kubectl(args)...) }

// Kubectl is Try for a command that must succeed.
func (ns *Namespace) Kubectl(args ...string) string {
	ns.t.Helper()
	return ns.Cluster.Run(ns.t, ns.kubectl(args)...)
}

// Apply applies YAML, formatted as by fmt.Sprintf.
func (ns *Namespace) Apply(format string, args ...any) {
	ns.t.Helper()
	cmd := ns.Cluster.Command(ns.kubectl([]string{"apply", "-f", "-"})...)
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format, args...))
	if _, err := output(cmd); err != nil {
		ns.t.Fatal(err)
	}
}

// Exec runs toolbox commands in a pod's default container.
func (ns *Namespace) Exec(pod string, words ...string) (string, error) {
	return ns.Try(slices.Concat([]string{"exec", pod, "--", "toolbox"}, words)...)
}

// AwaitOutput runs kubectl until it succeeds with output that matches the pattern, and returns that.
func (ns *Namespace) AwaitOutput(pattern string, args ...string) (out string) {
	ns.t.Helper()
	want := regexp.MustCompile(pattern)
	testenv.Eventually(ns.t, fmt.Sprintf("kubectl %s prints %q", strings.Join(args, " "), pattern), func() (err error) {
		if out, err = ns.Try(args...); err == nil && !want.MatchString(out) {
			return fmt.Errorf("it prints:\n%s", out)
		}
		return err
	})
	return out
}

// AwaitPod waits until the pod passes a test, and returns it.
func (ns *Namespace) AwaitPod(name, what string, test func(*corev1.Pod) bool) (pod *corev1.Pod) {
	ns.t.Helper()
	testenv.Eventually(ns.t, "pod "+name+" "+what, func() (err error) {
		if pod, err = ns.Cluster.Client.CoreV1().Pods(ns.Name).Get(ns.t.Context(), name, metav1.GetOptions{}); err == nil && !test(pod) {
			return fmt.Errorf("its status is %s", pod.Status.String())
		}
		return err
	})
	return pod
}

// AwaitReady waits until exactly count pods match the label selector, and all are Ready.
func (ns *Namespace) AwaitReady(selector string, count int) (pods []corev1.Pod) {
	ns.t.Helper()
	testenv.Eventually(ns.t, fmt.Sprintf("%d pods of %q are Ready", count, selector), func() error {
		list, err := ns.Cluster.Client.CoreV1().Pods(ns.Name).List(ns.t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(slices.Clone(list.Items), func(pod corev1.Pod) bool { return !Ready(&pod) })
		if len(pods) != count || len(list.Items) != count {
			return fmt.Errorf("%d of %d are", len(pods), len(list.Items))
		}
		return nil
	})
	return pods
}

// Ready says whether a pod is Ready and not being deleted.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
