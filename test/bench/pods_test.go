package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/test/rig"
)

// BenchmarkPod times one more pod from its creation to Ready, on a cluster that
// runs 1, 10 and 100 already, and divides the growth of Coracle's own memory among those.
func BenchmarkPod(b *testing.B) {
	c := rig.Start(b)
	ns, parts := c.Namespace(b), c.Parts(b)
	memory := func(t testing.TB) (mebibytes float64) {
		for _, part := range parts {
			mebibytes += pssMiB(t, part.PID)
		}
		return mebibytes
	}
	// The first pod pays for what is only done once, so growth is counted from there.
	time.Sleep(5 * time.Second) // the processes give back what only starting needed
	timeToReady(b, ns, "pod0")
	running, base := 1, memory(b)
	var first float64
	for _, count := range []int{1, 10, 100} {
		b.Run(fmt.Sprintf("beside=%d", count), func(b *testing.B) {
			for ; running < count; running++ {
				timeToReady(b, ns, fmt.Sprint("pod", running))
			}
			grown := memory(b) - base
			var total time.Duration
			for b.Loop() {
				total += timeToReady(b, ns, "timed")
				ns.Kubectl("delete", "pod", "timed")
			}
			mean := float64(total) / float64(b.N)
			b.ReportMetric(mean, "ns/op")
			if count == 1 {
				first = mean
				return
			}
			b.ReportMetric(grown/float64(count-1), "MiB/pod")
			if first > 0 {
				b.ReportMetric(mean/first, "time/beside-1")
			}
		})
	}
}

func timeToReady(t testing.TB, ns *rig.Namespace, name string) time.Duration {
	pods := ns.Cluster.Client.CoreV1().Pods(ns.Name)
	changes, err := pods.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name, TimeoutSeconds: new(int64(120))})
	if err != nil {
		t.Fatal(err)
	}
	defer changes.Stop()
	began := time.Now()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: rig.Toolbox}}}}
	if _, err := pods.Create(t.Context(), pod, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	for change := range changes.ResultChan() {
		if pod, ok := change.Object.(*corev1.Pod); ok && rig.Ready(pod) {
			return time.Since(began)
		}
	}
	t.Fatalf("pod %s did not become Ready", name)
	return 0
}
