package integration

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/testenv"
)

func TestBindingAssignsAPodOnce(t *testing.T) {
	admin := newAdmin(t)
	admin.create("v1 Node a", "")
	pod := admin.create("v1 Pod web", "spec: {schedulerName: none, "+oneContainer+"}")
	bind := func(meta metav1.ObjectMeta) error {
		return admin.CoreV1().Pods(admin.namespace).Bind(t.Context(), &corev1.Binding{ObjectMeta: meta, Target: corev1.ObjectReference{Name: "a"}}, metav1.CreateOptions{})
	}
	wantRefusal(t, bind(metav1.ObjectMeta{Name: "web", UID: "another"}), "Precondition failed: UID")
	check(t, bind(metav1.ObjectMeta{Name: "web", UID: pod.GetUID()}))
	admin.want(must(admin.get("v1 Pod web"))(t), `{.spec.nodeName} {.status.conditions[?(@.type=="PodScheduled")].status}`, "a True")
	admin.refused("v1 Binding web", "target: {name: b}", `pod web is already assigned to node "a"`)
}

func TestConcurrentEvictionsStayWithinTheBudget(t *testing.T) {
	admin := newAdmin(t)
	const pods, budget = 12, "policy/v1 PodDisruptionBudget web"
	admin.create("v1 Node a", "status: {conditions: [{type: Ready, status: 'True'}]}")
	for i := range pods {
		id := fmt.Sprint("v1 Pod p", i)
		admin.create(id, "metadata: {labels: {app: web}}, spec: {nodeName: a, "+oneContainer+"}")
		must(admin.patch(id, "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", "status"))(t)
	}
	admin.create(budget, "spec: {minAvailable: 9, selector: {matchLabels: {app: web}}}")
	admin.await(budget, "{.status.disruptionsAllowed}", "3")
	evict := func(name string, options metav1.DeleteOptions) error {
		return admin.CoreV1().Pods(admin.namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}, DeleteOptions: &options})
	}
	// Neither of these spends anything.
	check(t, evict("p0", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	wantRefusal(t, evict("p0", *metav1.NewPreconditionDeleteOptions("another")), "Precondition failed")

	var evicted atomic.Int32
	var drains sync.WaitGroup
	for i := range pods {
		drains.Go(func() {
			if err := evict(fmt.Sprint("p", i), metav1.DeleteOptions{}); err == nil {
				evicted.Add(1)
			} else if !apierrors.IsTooManyRequests(err) || !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
				t.Errorf("eviction %d: %v", i, err)
			}
		})
	}
	drains.Wait()
	going := 0
	for i := range pods {
		pod := must(admin.get(fmt.Sprint("v1 Pod p", i)))(t)
		if pod.GetDeletionTimestamp() != nil {
			going++
			admin.want(pod, `{.status.conditions[?(@.type=="DisruptionTarget")].reason}`, "EvictionByEvictionAPI")
			check(t, evict(pod.GetName(), metav1.DeleteOptions{})) // one that is going anyway needs no budget
		}
	}
	if evicted.Load() != 3 || going != 3 {
		t.Errorf("a budget of 3 allowed %d evictions, and %d pods are going", evicted.Load(), going)
	}
}

func TestLogsAndProxyReachThePodsAgent(t *testing.T) {
	admin := newAdmin(t)
	agent := admin.serve(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName, " ", r.URL)
	})
	admin.create("v1 Node a", fmt.Sprintf("status: {addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: %d}}}", agent.port))
	admin.create("v1 Node b", "metadata: {labels: {coracle.dev/simulated: 'true'}}")
	admin.create("v1 Pod real", "spec: {nodeName: a, containers: [{name: a, image: i}, {name: b, image: i}]}")
	admin.create("v1 Pod simulated", "spec: {nodeName: b, "+oneContainer+"}")
	logs := func(pod string, options corev1.PodLogOptions) (string, error) {
		result := admin.CoreV1().Pods(admin.namespace).GetLogs(pod, &options).Do(t.Context())
		text, _ := result.Raw()
		return string(text), result.Error()
	}
	testenv.Eventually(t, "both nodes are known", func() error {
		_, err := logs("simulated", corev1.PodLogOptions{})
		return refusal(err, `node "b" is simulated and runs no containers`)
	})
	want := "kube-apiserver-kubelet-client /containerLogs/" + admin.namespace + "/real/b?previous=true&tailLines=0"
	if got := must(logs("real", corev1.PodLogOptions{Container: "b", Previous: true, TailLines: new(int64(0))}))(t); got != want {
		t.Errorf("the agent saw %q, want %q", got, want)
	}
	if got := string(must(admin.raw("/api/v1/nodes/a/proxy/stats/summary"))(t)); got != "kube-apiserver-kubelet-client /stats/summary" {
		t.Errorf("the agent saw %q", got)
	}
	for message, options := range map[string]corev1.PodLogOptions{
		"a container name must be specified for pod real, choose one of: [a b]": {},
		"container c is not valid for pod real":                                 {Container: "c"},
		"limitBytes: Invalid value: 0":                                          {Container: "a", LimitBytes: new(int64(0))},
	} {
		_, err := logs("real", options)
		wantRefusal(t, err, message)
	}
}
