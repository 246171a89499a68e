package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/testenv"
)

// agentScene is one simulated node, named n, with one CPU.
type agentScene struct {
	*cluster
	t    *testing.T
	pods typed.PodInterface
}

func newAgentScene(t *testing.T) agentScene {
	c := startCluster(t)
	c.simulate(t, fleet.Node{Name: "n", MilliCPU: 1000})
	return agentScene{c, t, c.CoreV1().Pods(c.namespace(t))}
}

// bind makes a pod that goes past the scheduler, from further fields of its spec and of its container.
func (s agentScene) bind(name, spec, container string) {
	s.t.Helper()
	var pod corev1.Pod
	check(s.t, yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {name: %s}, spec: {nodeName: "n", containers: [{name: c, image: a, %s}], %s}}`, name, container, spec), &pod))
	must(s.pods.Create(s.t.Context(), &pod, metav1.CreateOptions{}))(s.t)
}

func (s agentScene) patch(name, patch string, subresource ...string) {
	s.t.Helper()
	must(s.pods.Patch(s.t.Context(), name, types.StrategicMergePatchType, must(yaml.YAMLToJSON([]byte(patch)))(s.t), metav1.PatchOptions{}, subresource...))(s.t)
}

// await matches a line of the pod's phase, reason, message, true conditions and CPU request.
func (s agentScene) await(name, pattern string) {
	s.t.Helper()
	testenv.Eventually(s.t, "pod "+name+" matches "+pattern, func() error {
		pod, err := s.pods.Get(s.t.Context(), name, metav1.GetOptions{})
		words := []string{string(pod.Status.Phase), pod.Status.Reason, pod.Status.Message}
		if apierrors.IsNotFound(err) {
			words = []string{"gone"}
		}
		for _, c := range pod.Status.Conditions {
			if c.Status == corev1.ConditionTrue {
				words = append(words, string(c.Type), c.Reason)
			}
		}
		for _, c := range pod.Status.ContainerStatuses {
			if c.Resources != nil {
				words = append(words, "cpu="+c.Resources.Requests.Cpu().String())
			}
		}
		if line := strings.Join(strings.Fields(strings.Join(words, " ")), " "); !regexp.MustCompile(pattern).MatchString(line) {
			return fmt.Errorf("it is %q (%v)", line, err)
		}
		return nil
	})
}

func (s agentScene) awaitWarning(pod, reason, text string) {
	s.t.Helper()
	testenv.Eventually(s.t, "pod "+pod+" has the event "+reason, func() error {
		events, err := s.CoreV1().Events("").List(s.t.Context(), metav1.ListOptions{FieldSelector: "type=Warning,reason=" + reason + ",involvedObject.name=" + pod})
		if err == nil && (len(events.Items) != 1 || !strings.Contains(events.Items[0].Message, text)) {
			return fmt.Errorf("it has %v", events.Items)
		}
		return err
	})
}

func TestTheAgentRejectsPodsThatDoNotFit(t *testing.T) {
	t.Parallel()
	s := newAgentScene(t)
	const port, cpu = "ports: [{containerPort: 80, hostPort: 80}]", "resources: {requests: {cpu: 600m}}"
	s.bind("first", "", port+", "+cpu)
	s.await("first", " Ready ")
	for name, c := range map[string]struct{ spec, container, want string }{
		"cpu":    {"", cpu, "OutOfcpu Pod was rejected: Node didn't have enough resource: cpu, requested: 600, used: 600, capacity: 1000$"},
		"port":   {"", port, "NodePorts Pod was rejected: Predicate NodePorts failed"},
		"label":  {"nodeSelector: {rack: a}", "", "NodeAffinity Pod was rejected: Predicate NodeAffinity failed"},
		"sysctl": {`securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}]}`, "", "SysctlForbidden"},
		"os":     {"os: {name: windows}", "", "PodOSNotSupported"},
	} {
		s.bind(name, c.spec, c.container)
		s.await(name, "^Failed "+c.want)
	}

	// A new label counts at once, and so does the room of a deleted pod. NoSchedule and cordons do not.
	must(s.CoreV1().Nodes().Patch(t.Context(), "n", types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"rack": "a"}}, "spec": {"unschedulable": true}}`), metav1.PatchOptions{}))(t)
	check(t, s.pods.Delete(t.Context(), "first", *metav1.NewDeleteOptions(0)))
	s.bind("second", "nodeSelector: {rack: a}", port+", "+cpu)
	s.await("second", " Ready ")
}

func TestAResizeWaitsForRoom(t *testing.T) {
	t.Parallel()
	s := newAgentScene(t)
	resize := func(name, cpu string) {
		s.patch(name, "spec: {containers: [{name: c, resources: {requests: {cpu: "+cpu+"}}}]}", "resize")
	}
	for _, name := range []string{"a", "b"} {
		s.bind(name, "", "resources: {requests: {cpu: 400m}}")
		s.await(name, " Ready ")
	}
	resize("a", "2")
	s.await("a", "PodResizePending Infeasible .* cpu=400m$")
	resize("a", "800m")
	s.await("a", "PodResizePending Deferred .* cpu=400m$")
	s.awaitWarning("a", "ResizeInfeasible", "enough capacity: cpu, requested: 2000")
	s.awaitWarning("a", "ResizeDeferred", "requested: 800, used: 400")
	resize("b", "200m")
	s.await("a", "^Running PodReadyToStartContainers .* cpu=800m$")

	// A request that is taken back frees nothing and leaves no condition.
	resize("b", "300m")
	s.await("b", "PodResizePending Deferred")
	resize("b", "200m")
	s.await("b", "^Running PodReadyToStartContainers .* cpu=200m$")
}

func TestTheAgentSharesAStatusWithOtherWriters(t *testing.T) {
	t.Parallel()
	s := newAgentScene(t)
	s.bind("gated", "readinessGates: [{conditionType: example.com/open}]", "")
	s.await("gated", "Initialized ContainersReady")
	s.patch("gated", `status: {conditions: [{type: example.com/open, status: "True"}]}`, "status")
	s.await("gated", "example.com/open .* Ready ")
	s.patch("gated", `status: {conditions: [{type: Ready, status: "False"}]}`, "status")
	s.await("gated", "example.com/open .* Ready ")

	must(s.CoreV1().Nodes().PatchStatus(t.Context(), "n",
		[]byte(`{"status": {"capacity": {"example.com/dongle": "2"}, "conditions": [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]}}`)))(t)
	testenv.Eventually(t, "the node is Ready again, with its dongles", func() error {
		status := must(s.CoreV1().Nodes().Get(t.Context(), "n", metav1.GetOptions{}))(t).Status
		if strings.Contains(status.String(), "Unknown") || status.Allocatable.Name("example.com/dongle", "").Value() != 2 {
			return fmt.Errorf("its status is %v", &status)
		}
		return nil
	})

	// A finalizer keeps the object, which then says how the pod ended.
	s.patch("gated", "metadata: {finalizers: [example.com/hold]}")
	check(t, s.pods.Delete(t.Context(), "gated", metav1.DeleteOptions{}))
	s.await("gated", "^Succeeded ")
	s.patch("gated", "metadata: {finalizers: null}")
	s.await("gated", "^gone$")
}
