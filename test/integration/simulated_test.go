package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/runtime/simulated"
	"github.com/coracle/coracle/internal/testenv"
)

// simulate runs simulated nodes, and waits until they are registered. Calling
// cutPower ends them all at once; simulating them again is their reboot.
func (c *cluster) simulate(t testing.TB, nodes ...fleet.Node) (cutPower func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	rack := c.NewRack(ctx)
	cutPower = func() {
		cancel()
		if err := rack.Wait(); err != nil {
			t.Errorf("simulated nodes: %v", err)
		}
	}
	t.Cleanup(cutPower)
	check(t, rack.On(nodes...))
	for _, node := range nodes {
		testenv.Eventually(t, "node "+node.Name+" is registered", func() error {
			_, err := c.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
			return err
		})
	}
	return cutPower
}

// simulateNumbered runs the nodes node1, node2 and so on.
func (c *cluster) simulateNumbered(t testing.TB, count int) (cutPower func()) {
	t.Helper()
	return c.simulate(t, fleet.Numbered(fleet.Node{Name: "node"}, count)...)
}

func TestSimulatedPodsFollowTheirAnnotations(t *testing.T) {
	t.Parallel()
	c := startCluster(t, func(s *spec.Cluster) { s.TimeScale = 10 })
	c.simulateNumbered(t, 2)
	pods := c.CoreV1().Pods(c.namespace(t))
	create := func(name string, restart corev1.RestartPolicy, annotations map[string]string) {
		must(pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Spec: corev1.PodSpec{
				RestartPolicy:  restart,
				InitContainers: []corev1.Container{{Name: "init", Image: "any"}},
				Containers: []corev1.Container{{Name: "app", Image: "any", LivenessProbe: &corev1.Probe{
					ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}, PeriodSeconds: 1, FailureThreshold: 1,
				}}},
			},
		}, metav1.CreateOptions{}))(t)
	}
	annotate := func(name, key, value string) {
		must(pods.Patch(t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value), metav1.PatchOptions{}))(t)
	}
	await := func(name, what string, test func(corev1.ContainerStatus) bool) {
		t.Helper()
		testenv.Eventually(t, name+" "+what, func() error {
			status := must(pods.Get(t.Context(), name, metav1.GetOptions{}))(t).Status
			if !slices.ContainsFunc(status.ContainerStatuses, test) || !strings.HasPrefix(status.PodIP, "241.") {
				return errors.New(status.String())
			}
			return nil
		})
	}
	ready := func(s corev1.ContainerStatus) bool { return s.Ready }

	create("plain", "", nil)
	create("failing", corev1.RestartPolicyNever, map[string]string{simulated.ExitCode: "7"})
	create("mistyped", "", map[string]string{simulated.Ready: "soon"})
	await("plain", "is ready", ready)
	annotate("plain", simulated.Ready, "false")
	await("plain", "runs unready", func(s corev1.ContainerStatus) bool { return !s.Ready && s.State.Running != nil })
	annotate("plain", simulated.Live, "false")
	await("plain", "is restarted", func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 })
	await("failing", "exits with 7", func(s corev1.ContainerStatus) bool {
		return s.State.Terminated != nil && s.State.Terminated.ExitCode == 7
	})
	await("mistyped", "says why it waits", func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && strings.Contains(s.State.Waiting.Message, simulated.Ready+`: "soon" is not`)
	})
	annotate("mistyped", simulated.Ready, "true")
	await("mistyped", "is ready", ready)
}

func TestNodeGroupsFollowTheirConfigMaps(t *testing.T) {
	t.Parallel()
	c := startCluster(t, func(s *spec.Cluster) { s.OpenShift = true })
	c.simulate(t, fleet.Node{Name: "plain", MilliCPU: 2000}, fleet.Node{Name: "small", Index: 1, Labels: map[string]string{settings.GroupLabel: "tiny"}})
	awaitRoom := func(node, want string) {
		t.Helper()
		testenv.Eventually(t, node+" has room for "+want+" pods", func() error {
			if got := must(c.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{}))(t).Status.Allocatable.Pods().String(); got != want {
				return fmt.Errorf("it has room for %s", got)
			}
			return nil
		})
	}
	testenv.Eventually(t, "OpenShift's ConfigMap can be edited", func() error {
		patch := `{"data": {"node-config.yaml": "kubeletArguments: {pods-per-core: ['10']}"}}`
		_, err := c.CoreV1().ConfigMaps(settings.OpenShiftNamespace).Patch(t.Context(), "node-config-compute", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
	awaitRoom("plain", "20")
	awaitRoom("small", "80")

	must(c.CoreV1().ConfigMaps(settings.Namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: settings.Name},
		Data:       map[string]string{"tiny": "maxPods: 5", "plain": "maxPod: 6", "workers": "maxPods: 7"},
	}, metav1.CreateOptions{}))(t)
	awaitRoom("small", "5")
	for _, want := range []string{"key plain: line 1: maxPod: no such setting", "The key workers applies to no node"} {
		testenv.Eventually(t, "an event says "+want, func() error {
			events := must(c.CoreV1().Events("").List(t.Context(), metav1.ListOptions{}))(t).Items
			if !slices.ContainsFunc(events, func(e corev1.Event) bool { return strings.Contains(e.Message, want) }) {
				return fmt.Errorf("none of %d does", len(events))
			}
			return nil
		})
	}
	awaitRoom("plain", "20")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAStatusThatWaitedItsTurnIsSentAsItIsByThen(t *testing.T) {
	t.Parallel()
	const count = 150 // more than may be written at once
	c := startCluster(t)
	open := make(chan struct{})
	var mu sync.Mutex
	firstPhases := map[string]corev1.PodPhase{}
	api := rest.CopyConfig(c.Config)
	api.ContentType = runtime.ContentTypeJSON
	api.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/pods/") {
				var pod corev1.Pod
				body, err := r.GetBody()
				if err == nil {
					err = json.NewDecoder(body).Decode(&pod)
				}
				if err != nil {
					t.Errorf("read a pod's status: %v", err)
				}
				mu.Lock()
				firstPhases[pod.Name] = cmp.Or(firstPhases[pod.Name], pod.Status.Phase)
				mu.Unlock()
				<-open
			}
			return next.RoundTrip(r)
		})
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	release := sync.OnceFunc(func() { close(open) })
	defer release()
	running.Go(func() {
		if err := fleet.Run(t.Context(), fleet.Config{API: api, Nodes: fleet.Numbered(fleet.Node{Name: "node"}, 2), TimeScale: c.Spec.TimeScale}); err != nil {
			t.Errorf("simulated nodes: %v", err)
		}
	})

	namespace := c.namespace(t)
	pods := c.CoreV1().Pods(namespace)
	for i := range count {
		must(pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod", i)}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "any"}}},
		}, metav1.CreateOptions{}))(t)
	}
	testenv.Eventually(t, "every container has started", func() error {
		if started := must(c.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Started"}))(t).Items; len(started) < count {
			return fmt.Errorf("%d have", len(started))
		}
		return nil
	})
	release()
	testenv.Eventually(t, "every pod is Running", func() error {
		if running := must(pods.List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"}))(t).Items; len(running) < count {
			return fmt.Errorf("%d are", len(running))
		}
		return nil
	})
	mu.Lock()
	defer mu.Unlock()
	if phases := slices.Compact(slices.Sorted(maps.Values(firstPhases))); !slices.Equal(phases, []corev1.PodPhase{corev1.PodPending, corev1.PodRunning}) {
		t.Errorf("the pods' first phases were %v; those that had a turn should be Pending, and those that waited Running", phases)
	}
}
