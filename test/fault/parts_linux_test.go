package fault

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/internal/cluster/spec"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// workloads has a pod on each worker that nothing touches, and a Deployment to roll out and to drain.
const workloads = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: steady}
spec:
  selector: {matchLabels: {app: steady}}
  template:
    metadata: {labels: {app: steady}}
    spec: {containers: [{name: c, image: %[1]q}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: c, image: %[1]q}]}
`

// scene is a cluster in which one kind of part is killed.
type scene struct {
	*testing.T
	*rig.Namespace
	victim string
}

func TestEachPartIsKilledInARolloutAPullAndADrain(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{spec.Agent, spec.Keeper, spec.Host, spec.ControlPlane, spec.Supervisor} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			c := rig.Start(t, "--time-scale", "4")
			s := scene{t, c.Namespace(t), victim}
			s.Apply(workloads, rig.Toolbox)
			s.AwaitReady("app=web", 3)
			steady := reportedContainers(s.AwaitReady("app=steady", 2))
			for _, act := range []func(){s.rollOut, s.pull, s.drain} {
				act()
				awaitAgreement(t, c)
			}
			s.AwaitReady("app=steady", 2)
			if victim != spec.Keeper && victim != spec.Supervisor {
				s.wantNoRestart(steady)
			}
			check(t, c.Client.CoreV1().Namespaces().Delete(t.Context(), s.Name, metav1.DeleteOptions{}))
			awaitNoTraceOfPods(t, c)
		})
	}
}

// awaitPod returns the first pod of the selector that passes the test.
func (s scene) awaitPod(selector string, test func(corev1.Pod) bool) (pod corev1.Pod) {
	testenv.Eventually(s.T, "a pod of "+selector+" gets there", func() error {
		list, err := s.Cluster.Client.CoreV1().Pods(s.Namespace.Name).List(s.Context(), metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(list.Items, test)
		if i >= 0 {
			pod = list.Items[i]
		}
		return unless(i >= 0, "none of %d has", len(list.Items))
	})
	return pod
}

func scheduled(pod corev1.Pod) bool { return pod.Spec.NodeName != "" }

func (s scene) patchWeb(patch string) {
	testenv.Eventually(s.T, "the Deployment is patched", func() error {
		_, err := s.Cluster.Client.AppsV1().Deployments(s.Namespace.Name).Patch(s.Context(), "web", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
}

// rollOut kills as the first new pod is being started. minReadySeconds keeps the rollout from ending first.
func (s scene) rollOut() {
	s.patchWeb(`{"spec": {"minReadySeconds": 590, "template": {"metadata": {"labels": {"version": "2"}},
		"spec": {"containers": [{"name": "c", "image": "toolbox:2"}]}}}}`)
	kill(s.T, s.Cluster, s.victim, s.awaitPod("version=2", scheduled).Spec.NodeName)
	s.patchWeb(`{"spec": {"minReadySeconds": 0}}`)
	s.AwaitReady("version=2", 3)
	s.AwaitReady("app=web", 3)
}

// pull kills when half of a layer has arrived.
func (s scene) pull() {
	content := strings.Repeat(s.victim, 1000)
	image, halfway, release := heldImage(s.T, content)
	s.Kubectl("run", "pulled", "--image", image)
	select {
	case <-halfway:
	case <-time.After(testenv.Patience):
		s.Fatal("the pull did not begin")
	}
	kill(s.T, s.Cluster, s.victim, s.awaitPod("run=pulled", scheduled).Spec.NodeName)
	release()
	s.AwaitReady("run=pulled", 1)
	s.AwaitOutput("^"+content+"$", "exec", "pulled", "--", "toolbox", "cat", "/data")
}

// drain kills while an evicted pod is in its grace period.
func (s scene) drain() {
	node := s.awaitPod("app=web", scheduled).Spec.NodeName
	s.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: slow, labels: {app: slow}}, spec: {nodeName: %q, terminationGracePeriodSeconds: 3600,
  containers: [{name: c, image: %q, args: [ignore-term, ";", echo, deaf, ";", sleep]}]}}`, node, rig.Toolbox)
	s.AwaitOutput("deaf", "logs", "slow")
	words := []string{"drain", node, "--ignore-daemonsets", "--force", "--timeout", testenv.Patience.String()}
	drained := make(chan error, 1)
	go func() { _, err := s.Try(words...); drained <- err }()
	s.awaitPod("app=slow", func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	kill(s.T, s.Cluster, s.victim, node)
	s.AwaitOutput("", "delete", "pod", "slow", "--grace-period=1", "--ignore-not-found", "--wait=false")
	// kubectl gives up if the API goes away under it, and is then run again.
	if err := <-drained; err != nil && (s.victim == spec.ControlPlane || s.victim == spec.Supervisor) {
		s.Kubectl(words...)
	} else if err != nil {
		s.Fatal(err)
	}
	for _, pod := range s.AwaitReady("app=web", 3) {
		if pod.Spec.NodeName == node {
			s.Errorf("%s is still on the drained node", pod.Name)
		}
	}
}

func (s scene) wantNoRestart(steady []string) {
	running := realContainers(s.T, s.Cluster)
	for _, id := range steady {
		if !slices.Contains(running, id) {
			s.Errorf("container %s did not outlive the %s", id, s.victim)
		}
	}
	for _, pod := range must(s.Cluster.Client.CoreV1().Pods(s.Namespace.Name).List(s.Context(), metav1.ListOptions{}))(s.T).Items {
		if restarts := pod.Status.ContainerStatuses[0].RestartCount; restarts > 0 {
			s.Errorf("%s has restarted %d times", pod.Name, restarts)
		}
	}
}

// heldImage serves the toolbox with one more layer, of which only half is sent until release.
func heldImage(t *testing.T, content string) (reference string, halfway <-chan struct{}, release func()) {
	toolbox := must(tarball.ImageFromPath(rig.ToolboxArchive(t), new(name.MustParseReference(rig.Toolbox).(name.Tag))))(t)
	layer := must(it.Holding(t, content).Layers())(t)[0]
	digest, blob := must(layer.Digest())(t), must(io.ReadAll(must(layer.Compressed())(t)))(t)
	reached, released := make(chan struct{}), make(chan struct{})
	reach, release := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(released) })
	plain := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, digest.String()) {
			plain.ServeHTTP(w, r)
			return
		}
		_, _ = w.Write(blob[:len(blob)/2]) // the puller may be killed at any time
		w.(http.Flusher).Flush()
		reach()
		<-released
		_, _ = w.Write(blob[len(blob)/2:])
	}))
	t.Cleanup(server.Close)
	t.Cleanup(release)
	tag := must(name.NewTag(server.Listener.Addr().String() + "/held:1"))(t)
	check(t, remote.Write(tag, must(mutate.AppendLayers(toolbox, layer))(t)))
	return tag.String(), reached, release
}
