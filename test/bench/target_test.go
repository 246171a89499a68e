package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/test/rig"
)

var (
	kubeconfig   = flag.String("kubeconfig", "", "a throwaway cluster for the benchmarks Everyday and Binding, in place of a new Coracle")
	toolboxImage = flag.String("image", rig.Toolbox, "the name under which the cluster of -kubeconfig has the toolbox image")
	saveImage    = flag.String("save-image", "", "write the toolbox image to this file, for loading into another cluster")
)

// BenchmarkSaveImage measures nothing: it serves -save-image.
func BenchmarkSaveImage(b *testing.B) {
	if *saveImage == "" {
		b.Skip("only with -save-image FILE")
	}
	archive, err := os.ReadFile(rig.ToolboxArchive(b))
	check(b, err)
	check(b, os.WriteFile(*saveImage, archive, 0o644))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// target is a namespace in any cluster that has two free nodes and the toolbox image.
type target struct {
	program, kubeconfig string
	client              kubernetes.Interface
	namespace           string
	workers             []string
	// parts are Coracle's processes. Another cluster has none.
	parts   []control.Part
	pods    cache.Store
	changed chan struct{}
}

func newTarget(b *testing.B) *target {
	t := &target{program: rig.Program(b), kubeconfig: *kubeconfig, changed: make(chan struct{}, 1)}
	if t.kubeconfig == "" {
		c := rig.Start(b)
		t.kubeconfig, t.parts = c.Dir().Kubeconfig(), c.Parts(b)
	}
	config, err := clientcmd.BuildConfigFromFlags("", t.kubeconfig)
	check(b, err)
	t.client = protobufClient(b, config)
	nodes, err := t.client.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{})
	check(b, err)
	for _, node := range nodes.Items {
		if len(node.Spec.Taints) == 0 {
			t.workers = append(t.workers, node.Name)
		}
	}
	if len(t.workers) < 2 {
		b.Fatalf("the cluster needs two nodes without taints, and has %v", t.workers)
	}
	t.namespace = bareNamespace(b, t.client)
	b.Cleanup(func() {
		check(b, t.client.CoreV1().Namespaces().Delete(context.Background(), t.namespace, metav1.DeleteOptions{}))
	})
	t.watchPods(b)
	return t
}

func (t *target) watchPods(b *testing.B) {
	factory := informers.NewSharedInformerFactoryWithOptions(t.client, 0, informers.WithNamespace(t.namespace))
	informer := factory.Core().V1().Pods().Informer()
	poke := func(any) {
		select {
		case t.changed <- struct{}{}:
		default:
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: poke, UpdateFunc: func(_, cur any) { poke(cur) }, DeleteFunc: poke})
	check(b, err)
	t.pods = informer.GetStore()
	factory.Start(b.Context().Done())
	b.Cleanup(factory.Shutdown)
	factory.WaitForCacheSync(b.Context().Done())
}

// await returns the time at which exactly count of an app's pods passed the test.
func (t *target) await(b *testing.B, app string, count int, test func(*corev1.Pod) bool) time.Time {
	for patience := time.After(5 * time.Minute); ; {
		passed := 0
		for _, object := range t.pods.List() {
			if pod := object.(*corev1.Pod); pod.Labels["app"] == app && test(pod) {
				passed++
			}
		}
		if passed == count {
			return time.Now()
		}
		select {
		case <-t.changed:
		case <-patience:
			b.Fatalf("waiting for %d pods of %s, there are %d", count, app, passed)
		}
	}
}

func (t *target) awaitReady(b *testing.B, app string, count int, notOn string) time.Time {
	return t.await(b, app, count, func(pod *corev1.Pod) bool { return rig.Ready(pod) && pod.Spec.NodeName != notOn })
}

// remove deletes the Deployment or the pod with this name, and waits until its pods are gone.
func (t *target) remove(b *testing.B, app string) {
	err := t.client.AppsV1().Deployments(t.namespace).Delete(b.Context(), app, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		err = t.client.CoreV1().Pods(t.namespace).Delete(b.Context(), app, metav1.DeleteOptions{})
	}
	check(b, err)
	t.await(b, app, 0, func(*corev1.Pod) bool { return true })
}

func (t *target) kubectl(args ...string) *exec.Cmd {
	return exec.Command(t.program, slices.Concat([]string{"kubectl", "--kubeconfig", t.kubeconfig, "--namespace", t.namespace}, args)...)
}

// partsCPU is the seconds that each kind of Coracle's processes has used.
func (t *target) partsCPU(b *testing.B) map[string]float64 {
	seconds := map[string]float64{}
	for _, part := range t.parts {
		own, _ := processCPU(b, part.PID)
		seconds[part.Name] += own
	}
	return seconds
}

// endedContainersCPU is the seconds that the keepers' children used, from their setting up to their end.
func (t *target) endedContainersCPU(b *testing.B) map[string]float64 {
	seconds := map[string]float64{}
	for _, part := range t.parts {
		if part.Name == spec.Keeper {
			_, children := processCPU(b, part.PID)
			seconds["container"] += children
		}
	}
	return seconds
}

// processCPU gives the seconds of a process, its ended threads included, and those of the children that it has waited for.
func processCPU(b *testing.B, pid int) (own, children float64) {
	const ticksPerSecond = 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	check(b, err)
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	sum := func(user, system string) float64 {
		u, userErr := strconv.ParseFloat(user, 64)
		s, systemErr := strconv.ParseFloat(system, 64)
		check(b, errors.Join(userErr, systemErr))
		return (u + s) / ticksPerSecond
	}
	return sum(fields[11], fields[12]), sum(fields[13], fields[14])
}
