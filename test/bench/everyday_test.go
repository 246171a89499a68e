package bench

import (
	"bufio"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BenchmarkEveryday times what people wait for, on Coracle or on the cluster of
// -kubeconfig. Each time ends when a watch, or the client pod, has the news.
func BenchmarkEveryday(b *testing.B) {
	t := newTarget(b)
	t.deploy(b, "warm", 4) // each node's first container pays for what the rest share
	t.awaitReady(b, "warm", 4, "")
	t.remove(b, "warm")
	b.Run("PodReady", t.podReady)
	b.Run("ScaleUp", t.scaleUp)
	b.Run("FirstRequest", t.firstRequest)
	b.Run("Drain", t.drain)
}

// repeat reports the median of the times that once returns.
func repeat(b *testing.B, once func() time.Duration) {
	var times []time.Duration
	for b.Loop() {
		times = append(times, once())
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "ns/op")
}

func (t *target) podReady(b *testing.B) {
	repeat(b, func() time.Duration {
		defer t.remove(b, "one")
		began := time.Now()
		t.createPod(b, "one")
		return t.awaitReady(b, "one", 1, "").Sub(began)
	})
}

// scaleUp takes a Deployment from no pods to 50 ready ones. On Coracle it also says where the CPU time goes.
func (t *target) scaleUp(b *testing.B) {
	const pods = 50
	spent := map[string]float64{}
	count := func(sign float64, figures map[string]float64) {
		for name, seconds := range figures {
			spent[name] += sign * seconds
		}
	}
	repeat(b, func() time.Duration {
		t.deploy(b, "many", 0)
		count(-1, t.endedContainersCPU(b))
		count(-1, t.partsCPU(b))
		began := time.Now()
		_, err := t.client.AppsV1().Deployments(t.namespace).Patch(b.Context(), "many", types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, pods), metav1.PatchOptions{})
		check(b, err)
		took := t.awaitReady(b, "many", pods, "").Sub(began)
		count(1, t.partsCPU(b))
		t.remove(b, "many")
		count(1, t.endedContainersCPU(b))
		return took
	})
	for name, seconds := range spent {
		b.ReportMetric(1000*seconds/pods/float64(b.N), name+"-ms/pod")
	}
}

// firstRequest creates a Service and its Deployment, while a pod asks for the Service's address again and again.
func (t *target) firstRequest(b *testing.B) {
	t.createPod(b, "client")
	defer t.remove(b, "client")
	t.awaitReady(b, "client", 1, "")
	services := t.client.CoreV1().Services(t.namespace)
	repeat(b, func() time.Duration {
		client := t.kubectl("exec", "-i", "client", "--", "toolbox", "await-answer")
		in, err := client.StdinPipe()
		check(b, err)
		out, err := client.StdoutPipe()
		check(b, err)
		check(b, client.Start())
		lines := bufio.NewScanner(out)
		expect := func(line string) {
			if !lines.Scan() || lines.Text() != line {
				b.Fatalf("the client pod said %q, not %q", lines.Text(), line)
			}
		}
		expect("waiting")
		began := time.Now()
		service, err := services.Create(b.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "web"},
			Spec:       corev1.ServiceSpec{Selector: appLabels("web"), Ports: []corev1.ServicePort{{Port: 8000}}},
		}, metav1.CreateOptions{})
		check(b, err)
		t.deploy(b, "web", 1)
		_, err = fmt.Fprintf(in, "http://%s:8000\n", service.Spec.ClusterIP)
		check(b, err)
		expect("answered")
		took := time.Since(began)
		check(b, client.Wait())
		check(b, services.Delete(b.Context(), "web", metav1.DeleteOptions{}))
		t.remove(b, "web")
		return took
	})
}

// drain runs kubectl drain on a node with 20 pods, until all are ready elsewhere.
func (t *target) drain(b *testing.B) {
	const pods = 20
	defer t.cordon(b, t.workers, false)
	repeat(b, func() time.Duration {
		t.cordon(b, t.workers[:1], false)
		t.cordon(b, t.workers[1:], true)
		t.deploy(b, "moved", pods)
		defer t.remove(b, "moved")
		t.awaitReady(b, "moved", pods, "")
		t.cordon(b, t.workers[1:], false)
		began := time.Now()
		drain := t.kubectl("drain", t.workers[0], "--pod-selector", fmt.Sprintf("%s=%s", benchLabel, t.namespace))
		check(b, drain.Start())
		took := t.awaitReady(b, "moved", pods, t.workers[0]).Sub(began)
		check(b, drain.Wait())
		return took
	})
}

func (t *target) cordon(b *testing.B, nodes []string, cordoned bool) {
	for _, node := range nodes {
		_, err := t.client.CoreV1().Nodes().Patch(b.Context(), node, types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, cordoned), metav1.PatchOptions{})
		check(b, err)
	}
}

func appLabels(app string) map[string]string { return map[string]string{"app": app} }

func (t *target) template(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app, benchLabel: t.namespace}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: *toolboxImage, Args: []string{"serve", ":8000"}}}},
	}
}

func (t *target) createPod(b *testing.B, app string) {
	template := t.template(app)
	template.Name = app
	_, err := t.client.CoreV1().Pods(t.namespace).Create(b.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	check(b, err)
}

func (t *target) deploy(b *testing.B, app string, replicas int32) {
	_, err := t.client.AppsV1().Deployments(t.namespace).Create(b.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: appLabels(app)}, Template: t.template(app)},
	}, metav1.CreateOptions{})
	check(b, err)
}
