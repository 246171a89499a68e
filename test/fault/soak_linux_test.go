package fault

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/vitals"
	"github.com/coracle/coracle/internal/diskuse"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

var (
	podLives = flag.Int("pods", 40, "how many pod lives the soak has")
	// A watch cache grows until it holds 75 s of changes, and takes up to twice that to fill. So
	// a large soak is only flat at an even pace, with a first half that is longer than that.
	spread = flag.Duration("over", 0, "spread the pod lives evenly over this time")
	cycles = flag.Int("cycles", 3, "how often the soak creates and deletes a cluster")
)

// gauge is a figure, and how far it may rise by chance.
type gauge struct{ value, slack int64 }

type gauges map[string]gauge

// awaitFlat waits until no figure is further above its earlier value than its slack.
func awaitFlat(t *testing.T, before gauges, measure func() gauges) {
	t.Helper()
	var after gauges
	testenv.Eventually(t, "every figure is back where it was", func() error {
		after = measure()
		var risen []string
		for name, now := range after {
			if was := before[name]; now.value > was.value+was.slack {
				risen = append(risen, fmt.Sprintf("%s: from %d to %d", name, was.value, now.value))
			}
		}
		return unless(risen == nil, "%s", strings.Join(risen, "\n"))
	})
	for _, name := range slices.Sorted(maps.Keys(after)) {
		t.Logf("%-44s %10d %10d", name, before[name].value, after[name].value)
	}
}

// The first half fills the caches, and the second must add nothing.
func TestSoakOfPodLives(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--time-scale", "30") // etcd is compacted every 10 s
	first := must(c.Client.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{}))(t).ResourceVersion
	churn(t, c, *podLives/2)
	before := measureCluster(t, c)
	churn(t, c, *podLives/2)
	awaitFlat(t, before, func() gauges { return measureCluster(t, c) })
	testenv.Eventually(t, "etcd is compacted", func() error {
		// Events have no cache to answer in etcd's place.
		_, err := c.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{ResourceVersion: first, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
		return unless(apierrors.IsResourceExpired(err), "a list at revision %s gives %v", first, err)
	})
	for _, part := range parts(t, c) {
		if part.Failures > 0 {
			t.Errorf("a part ended: %+v", part)
		}
	}
}

func TestSoakOfUpAndDelete(t *testing.T) {
	t.Parallel()
	c := rig.NewIn(t, t.TempDir())
	c.Run(t, "coracle", "image", "load", rig.ToolboxArchive(t))
	measure := func() gauges {
		// Lengths, since the blocks of a file that stays the same can grow when it is written back.
		var bytes, files int64
		for _, path := range below(c.Home, func(fs.DirEntry) bool { return true }) {
			bytes, files = bytes+must(os.Lstat(path))(t).Size(), files+1
		}
		return gauges{
			"bytes in the home": {bytes, 0}, "files in the home": {files, 0},
			"bytes in the kubeconfig": {must(os.Stat(c.UserKubeconfig()))(t).Size(), 0},
		}
	}
	var first gauges
	for range *cycles {
		c.Up(t)
		must(c.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), soakPod(0), metav1.CreateOptions{}))(t)
		testenv.Eventually(t, "its container runs", func() error { return unless(len(realContainers(t, c)) > 0, "it does not") })
		all, groups := processes(t, c), cgroupsOf(t, c)
		c.Run(t, "coracle", "delete")
		awaitEnd(t, all)
		if left := slices.DeleteFunc(groups, func(dir string) bool { _, err := os.Stat(dir); return err != nil }); len(left) > 0 {
			t.Fatalf("cgroups are left: %v", left)
		}
		if mounts := must(os.ReadFile("/proc/self/mountinfo"))(t); strings.Contains(string(mounts), c.Home) {
			t.Fatalf("something is still mounted:\n%s", mounts)
		}
		if first == nil {
			first = measure()
		}
	}
	awaitFlat(t, first, measure)
}

// soakPod is by turns one that runs until it is deleted, one that ends by itself, and one with a probe and a shared PID namespace.
func soakPod(n int) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", n)}, Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)),
		Volumes:    []corev1.Volume{{Name: "v"}},
		Containers: []corev1.Container{{Name: "c", Image: rig.Toolbox, VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: "/v"}}}},
	}}
	switch container := &pod.Spec.Containers[0]; n % 3 {
	case 1:
		container.Args = []string{"write", "/v/file", "text", ";", "echo", "done"}
	case 2:
		pod.Spec.ShareProcessNamespace = new(true)
		container.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"toolbox", "pid"}}}}
	}
	return pod
}

// churn runs pods from creation to removal, several at a time. Their namespace goes every so often, and takes their events along.
func churn(t *testing.T, c *rig.Cluster, lives int) {
	const perNamespace = 100
	for ; lives > 0; lives -= perNamespace {
		namespace := c.Namespace(t).Name
		var group errgroup.Group
		group.SetLimit(10)
		for n := range min(lives, perNamespace) {
			time.Sleep(*spread / time.Duration(*podLives))
			group.Go(func() error { return live(t, c, namespace, soakPod(n)) })
		}
		check(t, group.Wait())
		check(t, c.Client.CoreV1().Namespaces().Delete(t.Context(), namespace, metav1.DeleteOptions{}))
	}
	awaitNoTraceOfPods(t, c)
}

func live(t *testing.T, c *rig.Cluster, namespace string, pod *corev1.Pod) error {
	pods := c.Client.CoreV1().Pods(namespace)
	pod, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	stream, err := pods.Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion, TimeoutSeconds: new(int64(testenv.Patience.Seconds())),
	})
	if err != nil {
		return err
	}
	defer stream.Stop()
	deleted := false
	for event := range stream.ResultChan() {
		switch now, ok := event.Object.(*corev1.Pod); {
		case !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			return unless(deleted, "pod %s was deleted before its time", pod.Name)
		case !deleted && (rig.Ready(now) && now.Spec.Containers[0].Args == nil || now.Status.Phase == corev1.PodSucceeded):
			deleted = true
			if err := pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}); err != nil {
				return err
			}
		default:
			pod = now
		}
	}
	return fmt.Errorf("pod %s is stuck: %s", pod.Name, pod.Status.String())
}

// awaitNoTraceOfPods waits until the nodes have no container, record, volume, mount or cgroup of any pod.
func awaitNoTraceOfPods(t *testing.T, c *rig.Cluster) {
	t.Helper()
	podPath := regexp.MustCompile(`(?m)^.*([0-9a-f]{64}|[0-9a-f]{8}([-_][0-9a-f]{4}){3}).*$`)
	testenv.Eventually(t, "nothing is left of the pods", func() error {
		paths := append(cgroupsOf(t, c), realContainers(t, c)...)
		for _, part := range parts(t, c) {
			if part.Name == spec.Keeper {
				// The node's own view has its tmpfs.
				node := fmt.Sprintf("/proc/%d/root%s", part.PID, c.Dir().Node(part.Node))
				paths = append(paths, below(node, func(fs.DirEntry) bool { return true })...)
			}
		}
		left := podPath.FindAllString(strings.Join(paths, "\n"), 10)
		return unless(left == nil, "there are:\n%s", strings.Join(left, "\n"))
	})
}

func below(root string, wanted func(fs.DirEntry) bool) (paths []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && wanted(entry) {
			paths = append(paths, path)
		}
		return nil // things come and go meanwhile
	})
	return paths
}

func cgroupsOf(t *testing.T, c *rig.Cluster) (dirs []string) {
	for _, root := range cgroupRecord(t, c) {
		dirs = append(dirs, below(root, fs.DirEntry.IsDir)...)
	}
	return dirs
}

func measureCluster(t *testing.T, c *rig.Cluster) gauges {
	const mi = 1 << 20
	etcd := must(diskuse.Of(t.Context(), c.Dir().Etcd()))(t)
	database := must(diskuse.Of(t.Context(), filepath.Join(c.Dir().Etcd(), "member", "snap")))(t)
	nodes := must(diskuse.Of(t.Context(), filepath.Dir(string(c.Dir().Node("any")))))(t)
	all := gauges{
		"cgroups": {int64(len(cgroupsOf(t, c))), 0}, "processes": {int64(len(processes(t, c))), 0},
		"files of the nodes": {nodes.Inodes, 0}, "bytes of the nodes": {nodes.Bytes, mi},
		// How much history there is between two compactions depends on the pace.
		"bytes of etcd's database": {database.Bytes, database.Bytes/4 + 2*mi}, "bytes of etcd": {etcd.Bytes, etcd.Bytes/4 + 8*mi},
	}
	for _, part := range parts(t, c) {
		name, proc := strings.TrimPrefix(part.Node+" "+part.Name, c.Name+"-"), fmt.Sprint("/proc/", part.PID)
		goroutines, heap := askVitals(t, part.PID, part.Log)
		all[name+" goroutines"] = gauge{goroutines, 5 + goroutines/50}
		all[name+" heap"] = gauge{heap, heap/10 + 3*mi}
		all[name+" descriptors"] = gauge{int64(len(must(os.ReadDir(proc + "/fd"))(t))), 2}
		if part.Name == spec.Keeper { // other tests mount things where the other parts see them
			all[name+" mounts"] = gauge{int64(strings.Count(string(must(os.ReadFile(proc+"/mountinfo"))(t)), " "+string(c.Dir()))), 0}
		}
	}
	return all
}

var vitalsLine = regexp.MustCompile(`(\d+) goroutines, (\d+) bytes of live heap`)

// askVitals has a part write its figures to its log.
func askVitals(t *testing.T, pid int, log string) (goroutines, heap int64) {
	from := must(os.Stat(log))(t).Size()
	check(t, syscall.Kill(pid, vitals.Signal))
	var found [][]byte
	testenv.Eventually(t, "the part reports", func() error {
		text := must(os.ReadFile(log))(t)
		found = vitalsLine.FindSubmatch(text[min(from, int64(len(text))):])
		return unless(found != nil, "%s has no report", log)
	})
	return must(strconv.ParseInt(string(found[1]), 10, 64))(t), must(strconv.ParseInt(string(found[2]), 10, 64))(t)
}
