package bench

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/test/rig"
)

var bindingNodes = flag.Int("binding.nodes", 1000, "the Node objects of BenchmarkBinding, which places ten pods for each")

// benchLabel marks the benchmark's nodes, with its namespace as the value.
const benchLabel = "bench.coracle.dev/run"

// BenchmarkBinding places pods on plain Node objects, which have no agent. Any
// cluster will do that has an API server and a scheduler.
//
// pods/s is timed from the first request to create a pod until a watch has shown
// every pod bound. So it counts the creations, which come from 64 goroutines on one
// protobuf client with no rate limit. with-events-pods/s runs on until each pod's
// Scheduled event is stored, since a scheduler may put those off.
func BenchmarkBinding(b *testing.B) {
	var bound, recorded time.Duration
	pods := 10 * *bindingNodes
	for range b.N {
		client := protobufClient(b, bindingCluster(b))
		namespace := bareNamespace(b, client)
		stop := plainNodes(b, client, namespace, *bindingNodes)
		began := time.Now()
		placePods(b, client.CoreV1().Pods(namespace), 0, pods, func(int) *corev1.Pod { return &corev1.Pod{Spec: smallPod(benchLabel, namespace)} })
		bound += time.Since(began)
		awaitEvents(b, client, namespace, pods)
		recorded += time.Since(began)
		stop()
	}
	b.ReportMetric(float64(pods*b.N)/bound.Seconds(), "pods/s")
	b.ReportMetric(float64(pods*b.N)/recorded.Seconds(), "with-events-pods/s")
	b.ReportMetric(0, "ns/op")
}

func bindingCluster(b *testing.B) *rest.Config {
	if *kubeconfig == "" {
		return rig.Start(b, "--workers", "0").Config
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		b.Fatal(err)
	}
	return config
}

func protobufClient(b *testing.B, config *rest.Config) kubernetes.Interface {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType, config.DisableCompression = -1, runtime.ContentTypeProtobuf, true
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		b.Fatal(err)
	}
	return client
}

// smallPod asks for a little of a node that has the label.
func smallPod(label, value string) corev1.PodSpec {
	return corev1.PodSpec{NodeSelector: map[string]string{label: value}, Containers: []corev1.Container{{
		Name: "c", Image: rig.Toolbox, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi"),
		}},
	}}}
}

// bareNamespace makes its own service account, for a cluster that runs no controllers.
func bareNamespace(b *testing.B, client kubernetes.Interface) string {
	core := client.CoreV1()
	namespace, err := core.Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}, metav1.CreateOptions{})
	if err != nil {
		b.Fatal(err)
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	if _, err := core.ServiceAccounts(namespace.Name).Create(b.Context(), account, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		b.Fatal(err)
	}
	return namespace.Name
}

// plainNodes makes ready, untainted nodes, and renews each one's lease every 30 s so
// that no controller takes it for dead. stop ends that, and fails if one has been tainted.
func plainNodes(b *testing.B, client kubernetes.Interface, run string, count int) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	b.Cleanup(cancel)
	leases := make([]*coordinationv1.Lease, count)
	var making errgroup.Group
	making.SetLimit(32)
	for i := range leases {
		making.Go(func() (err error) {
			leases[i], err = plainNode(ctx, client, fmt.Sprintf("%s-%d", run, i), run)
			return err
		})
	}
	if err := making.Wait(); err != nil {
		b.Fatal(err)
	}
	var renewing sync.WaitGroup
	for i, lease := range leases {
		renewing.Go(func() {
			const period = 30 * time.Second
			for wait := period * time.Duration(i) / time.Duration(count); sleep(ctx, wait); wait = period {
				lease.Spec.RenewTime = new(metav1.NowMicro())
				renewed, err := client.CoordinationV1().Leases(lease.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
				if err == nil {
					lease = renewed
				} else if ctx.Err() == nil {
					b.Errorf("renew the lease of %s: %v", lease.Name, err)
				}
			}
		})
	}
	return func() {
		cancel()
		renewing.Wait()
		requireUntainted(b, client, benchLabel+"="+run)
	}
}

func plainNode(ctx context.Context, client kubernetes.Interface, name, run string) (*coordinationv1.Lease, error) {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32Gi"), corev1.ResourcePods: resource.MustParse("110")}
	nodes, now := client.CoreV1().Nodes(), metav1.Now()
	node, err := nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{benchLabel: run, corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{Capacity: size, Allocatable: size, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: now, LastTransitionTime: now},
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	// Admission taints a new node as not ready, and there may be no controller to undo that.
	node.Spec.Taints, node.ResourceVersion = nil, ""
	if _, err := nodes.Update(ctx, node, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	return client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})
}

func requireUntainted(b *testing.B, client kubernetes.Interface, selector string) {
	nodes, err := client.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		b.Fatal(err)
	}
	if i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 }); i >= 0 {
		b.Fatalf("node %s was tainted: %v", nodes.Items[i].Name, nodes.Items[i].Spec.Taints)
	}
}

// awaitEvents waits until a namespace holds so many events, and fails once their number has stopped growing.
func awaitEvents(b *testing.B, client kubernetes.Interface, namespace string, want int) {
	for most, grew := 0, time.Now(); ; time.Sleep(100 * time.Millisecond) {
		page, err := client.CoreV1().Events(namespace).List(b.Context(), metav1.ListOptions{Limit: 1})
		if err != nil {
			b.Fatal(err)
		}
		have := len(page.Items)
		if page.RemainingItemCount != nil {
			have += int(*page.RemainingItemCount)
		}
		switch {
		case have >= want:
			return
		case have > most:
			most, grew = have, time.Now()
		case time.Since(grew) > 20*time.Second:
			b.Errorf("namespace %s has %d of %d events", namespace, have, want)
			return
		}
	}
}

// sleep says whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
