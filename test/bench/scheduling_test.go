package bench

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/coracle/coracle/internal/runtime/simulated"
	"github.com/coracle/coracle/test/rig"
)

// BenchmarkScheduling creates ten pods for each simulated node, in groups of 50,
// and times them until all are bound. late/early compares the second half's time
// with the first's, and stays near 1 if a pod's cost does not grow with those placed.
func BenchmarkScheduling(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		for _, rule := range []string{"plain", "affinity", "spreading"} {
			b.Run(fmt.Sprintf("nodes=%d/%s", nodes, rule), func(b *testing.B) {
				var early, late time.Duration
				for range b.N {
					c := rig.Start(b, "--workers", "0", "--simulated", strconv.Itoa(nodes))
					pods, model := c.Client.CoreV1().Pods(c.Namespace(b).Name), func(i int) *corev1.Pod { return podUnder(rule, i) }
					early += placePods(b, pods, 0, 5*nodes, model)
					late += placePods(b, pods, 5*nodes, 10*nodes, model)
					c.Run(b, "coracle", "down")
				}
				b.ReportMetric(float64(10*nodes*b.N)/(early+late).Seconds(), "pods/s")
				b.ReportMetric(float64(late)/float64(early), "late/early")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// placePods creates the pods that model makes for a range of numbers, and returns once a watch has shown them all bound.
func placePods(b *testing.B, pods typed.PodInterface, from, to int, model func(i int) *corev1.Pod) time.Duration {
	batch := strconv.Itoa(from)
	before, err := pods.List(b.Context(), metav1.ListOptions{Limit: 1})
	if err != nil {
		b.Fatal(err)
	}
	// Upstream ends a watch that falls behind in a burst, so this one resumes.
	bound, err := watchtools.NewRetryWatcherWithContext(b.Context(), before.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = "batch="+batch, "spec.nodeName!="
			return pods.Watch(ctx, options)
		},
	})
	if err != nil {
		b.Fatal(err)
	}
	defer bound.Stop()
	began := time.Now()
	var all errgroup.Group
	const creators = 64
	for creator := range creators {
		all.Go(func() error {
			for i := from + creator; i < to; i += creators {
				pod := model(i)
				pod.Name, pod.Labels = fmt.Sprint("pod-", i), labels.Merge(pod.Labels, labels.Set{"batch": batch})
				if _, err := pods.Create(b.Context(), pod, metav1.CreateOptions{}); err != nil {
					bound.Stop()
					return err
				}
			}
			return nil
		})
	}
	left := to - from
	for event := range bound.ResultChan() {
		if event.Type == watch.Added {
			if left--; left == 0 {
				break
			}
		}
	}
	took := time.Since(began)
	if err := all.Wait(); err != nil || left > 0 {
		b.Fatalf("%d pods were not seen bound: %v", left, err)
	}
	return took
}

func podUnder(rule string, i int) *corev1.Pod {
	group := fmt.Sprint("group-", i/50)
	peers := &metav1.LabelSelector{MatchLabels: map[string]string{"app": group}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": group}},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{simulated.Label: "true"},
			Containers:   []corev1.Container{{Name: "c", Image: rig.Toolbox}},
		},
	}
	switch rule {
	case "affinity":
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: peers, TopologyKey: corev1.LabelHostname}},
		}}
	case "spreading":
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: peers, TopologyKey: corev1.LabelHostname},
		}
	}
	return pod
}
