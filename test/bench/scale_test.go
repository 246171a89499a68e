package bench

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/runtime/simulated"
	"github.com/coracle/coracle/test/rig"
)

var scaleNodes = flag.Int("scale.nodes", 500, "the simulated nodes of BenchmarkScale's smaller cluster; a multiple of 5")

const (
	podsPerNode = 30
	// A namespace has 3,000 pods, as in upstream's load test.
	replicas, deploymentsPerNamespace = 150, 20
	// Each pod is Scheduled, Pulled, Created and Started.
	eventsPerPod = 4
)

// BenchmarkScale fills a cluster of simulated nodes with 30 pods for each, and then one of ten
// times the size. The larger one also reports its time and memory as multiples of the smaller's.
//
// s runs from `up` until every pod is Ready and has its events. All the Deployments are created at
// once. peak-MiB is the highest sum of every process's resident memory, mapped files included, and anon-MiB
// leaves out those files (the program and etcd's database), which the kernel can drop at any time. The
// latencies are the 99th percentiles of a client's requests meanwhile, four of each kind a second.
func BenchmarkScale(b *testing.B) {
	var small cost
	b.Run("small", func(b *testing.B) { small = fillCluster(b, *scaleNodes) })
	b.Run("large", func(b *testing.B) {
		if large := fillCluster(b, 10**scaleNodes); small.seconds > 0 {
			b.ReportMetric(large.seconds/small.seconds, "time/small")
			b.ReportMetric(large.peakMiB/small.peakMiB, "memory/small")
		}
	})
}

type cost struct{ seconds, peakMiB float64 }

func fillCluster(b *testing.B, nodes int) (spent cost) {
	pods := nodes * podsPerNode
	if b.N != 1 || pods%replicas != 0 {
		b.Fatal("give -benchtime 1x, and a multiple of 5 as -scale.nodes")
	}
	c := rig.New(b)
	began := time.Now()
	c.Up(b, "--workers", "0", "--simulated", strconv.Itoa(nodes))
	b.ReportMetric(time.Since(began).Seconds(), "up-s")
	client, parts := protobufClient(b, c.Config), c.Parts(b)
	sum := func(figure func(testing.TB, int) float64) (total float64) {
		for _, part := range parts {
			total += figure(b, part.PID)
		}
		return total
	}
	var namespaces []string
	for range (pods/replicas-1)/deploymentsPerNamespace + 1 {
		namespaces = append(namespaces, bareNamespace(b, client))
	}

	ctx, stop := context.WithCancel(b.Context())
	var anonymousMiB float64
	var observing sync.WaitGroup
	defer observing.Wait()
	defer stop()
	observing.Go(func() {
		for sleep(ctx, 250*time.Millisecond) {
			spent.peakMiB, anonymousMiB = max(spent.peakMiB, sum(statusMiB("VmRSS"))), max(anonymousMiB, sum(statusMiB("RssAnon")))
		}
	})
	var reporting sync.Mutex
	for name, request := range probes(client, c.Node("simulated1")) {
		observing.Go(func() {
			slowest := slowestPercent(ctx, b, request)
			reporting.Lock()
			defer reporting.Unlock()
			b.ReportMetric(slowest.Seconds()*1000, name+"-p99-ms")
		})
	}
	deploy(b, client, namespaces, pods/replicas)
	for i, namespace := range namespaces {
		awaitEvents(b, client, namespace, eventsPerPod*replicas*min(deploymentsPerNamespace, pods/replicas-i*deploymentsPerNamespace))
	}
	spent.seconds = time.Since(began).Seconds()
	stop()
	observing.Wait()

	requireUntainted(b, client, simulated.Label)
	b.ReportMetric(spent.seconds, "s")
	b.ReportMetric(spent.peakMiB, "peak-MiB")
	b.ReportMetric(anonymousMiB, "anon-MiB")
	b.ReportMetric(1000*sum(cpuSeconds)/float64(pods), "cpu-ms/pod")
	b.ReportMetric(0, "ns/op")
	return spent
}

func statusMiB(name string) func(testing.TB, int) float64 {
	return func(t testing.TB, pid int) float64 {
		return number(t, fmt.Sprintf("/proc/%d/status", pid), "\n"+name+":") / 1024
	}
}

// deploy creates Deployments, and returns once all their pods are Ready.
func deploy(b *testing.B, client kubernetes.Interface, namespaces []string, count int) {
	changes, err := client.AppsV1().Deployments("").Watch(b.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(2 * 3600))})
	if err != nil {
		b.Fatal(err)
	}
	defer changes.Stop()
	var creating sync.WaitGroup
	defer creating.Wait()
	creating.Go(func() {
		for i := range count {
			labels := map[string]string{"app": fmt.Sprint("app", i)}
			if _, err := client.AppsV1().Deployments(namespaces[i/deploymentsPerNamespace]).Create(b.Context(), &appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Name: labels["app"]},
				Spec: appsv1.DeploymentSpec{
					Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
					Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: smallPod(simulated.Label, "true")},
				},
			}, metav1.CreateOptions{}); err != nil {
				b.Error(err)
				changes.Stop()
				return
			}
		}
	})
	ready := map[string]bool{}
	for event := range changes.ResultChan() {
		if d, ok := event.Object.(*appsv1.Deployment); ok && d.Status.ReadyReplicas == replicas {
			if ready[d.Name] = true; len(ready) == count {
				return
			}
		}
	}
	b.Fatalf("the watch ended with %d of %d Deployments ready", len(ready), count)
}

// probes are a user's requests: to read a node, to list its pods, and to write a ConfigMap.
func probes(client kubernetes.Interface, node string) map[string]func(context.Context) error {
	core := client.CoreV1()
	return map[string]func(context.Context) error{
		"get": func(ctx context.Context) error {
			_, err := core.Nodes().Get(ctx, node, metav1.GetOptions{})
			return err
		},
		"list": func(ctx context.Context) error {
			_, err := core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
			return err
		},
		"write": func(ctx context.Context) error {
			_, err := core.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"}}, metav1.CreateOptions{})
			return err
		},
	}
}

// slowestPercent repeats a request until ctx ends, and returns the 99th percentile of its latency.
// It does not wait for one answer before the next request, which would hide a stall.
func slowestPercent(ctx context.Context, b *testing.B, request func(context.Context) error) time.Duration {
	var mu sync.Mutex
	var requests sync.WaitGroup
	var took []time.Duration
	for more := true; more; more = sleep(ctx, 250*time.Millisecond) {
		requests.Go(func() {
			began := time.Now()
			if err := request(b.Context()); err != nil {
				b.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			took = append(took, time.Since(began))
		})
	}
	requests.Wait()
	slices.Sort(took)
	return took[(len(took)*99+99)/100-1]
}
