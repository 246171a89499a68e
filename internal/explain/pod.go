package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/internal/controller/nodelifecycle"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/view"
)

// The causes of a pod's state, apart from its placement and its containers.
const (
	Terminating   Cause = "Terminating"
	NodeLost      Cause = "NodeLost"
	Completed     Cause = "Completed"
	Evicted       Cause = "Evicted"
	EndedByNode   Cause = "EndedByNode"
	ReadinessGate Cause = "ReadinessGate"
	VolumeMissing Cause = "VolumeMissing"
	SandboxFailed Cause = "SandboxFailed"
	Starting      Cause = "Starting"
)

// podCase is a pod that is being explained.
type podCase struct {
	*Explanation
	v      *view.View
	pod    *corev1.Pod
	events events
	// quoted are the reasons of the events that are evidence of the present, and so not history.
	quoted []string
}

func explainPod(v *view.View, pod *corev1.Pod, e *Explanation) {
	p := &podCase{Explanation: e, v: v, pod: pod, events: eventsOf(v, pod)}
	switch {
	case pod.DeletionTimestamp != nil:
		p.terminating()
	case podstatus.Finished(pod):
		p.finished()
	case pod.Spec.NodeName == "":
		p.unplaced()
	case !p.onLostNode():
		p.onNode()
	}
	e.recall(v, p.events, p.quoted...)
}

// cite shows the latest event with one of these reasons as evidence, and returns it or nil.
func (p *podCase) cite(reasons ...string) *corev1.Event {
	event := p.events.latest(reasons...)
	if event != nil {
		p.show("Events", "%s", quote(event, p.v.Now))
		p.quoted = append(p.quoted, event.Reason)
	}
	return event
}

func (p *podCase) onNode() {
	p.readProbes()
	if !p.troubledContainer() && !p.closedGate() {
		p.is(Healthy, "is running on %s and is Ready", p.pod.Spec.NodeName)
		if since, ready := podstatus.ReadySince(p.pod); ready {
			p.show("State", "It has been Ready since %s.", when(since, p.v.Now))
		} else {
			p.is(Starting, "has ready containers, and is about to be marked Ready")
		}
		p.recallRestarts()
		p.placed()
	}
	p.showResize()
	p.showProbes()
}

func (p *podCase) showResize() {
	c := podstatus.Condition(&p.pod.Status, corev1.PodResizePending)
	if c == nil || c.Status != corev1.ConditionTrue {
		return
	}
	p.show("Resize", "It runs with its old resources, because the new ones do not fit: %s", c.Message)
	p.quoted = append(p.quoted, "Resize"+c.Reason)
	if c.Reason == corev1.PodReasonDeferred {
		p.then("It is resized when other pods leave room on %s.", p.pod.Spec.NodeName)
	} else {
		p.then("This node can never grant the resize. Ask for less, or make the pod again so that it is placed afresh.")
	}
}

func (p *podCase) closedGate() bool {
	for _, gate := range p.pod.Spec.ReadinessGates {
		if c := podstatus.Condition(&p.pod.Status, gate.ConditionType); c == nil || c.Status != corev1.ConditionTrue {
			p.is(ReadinessGate, "is running but not Ready, because its readiness gate %s is not True", gate.ConditionType)
			p.then("A controller outside the pod sets that condition. Check that it runs.")
			return true
		}
	}
	return false
}

// onLostNode explains a pod whose node is silent or gone, and says whether it is one.
func (p *podCase) onLostNode() bool {
	name := p.pod.Spec.NodeName
	node, err := view.Get[*corev1.Node](p.v, "", name)
	switch {
	case apierrors.IsNotFound(err):
		p.is(NodeLost, "is bound to the node %s, which does not exist", name)
		p.then("Unless such a node joins, the pod is removed within about %s.", span(p.v.TimeScale.Of(time.Minute)))
		return true
	case err != nil:
		return false
	case readiness(node).Status != corev1.ConditionUnknown:
		p.showThreats(node)
		return false
	case p.pod.DeletionTimestamp != nil:
		p.is(NodeLost, "stays Terminating, because its node %s is silent and cannot confirm that the containers have stopped", name)
		p.then("It goes when the node returns or is deleted. If you are sure that the machine is off: kubectl taint node %s %s=nodeshutdown:NoExecute",
			name, corev1.TaintNodeOutOfService)
	default:
		p.is(NodeLost, "is on the node %s, which is silent, so its status is only the last that was reported", name)
		p.then("It %s.", fate(p.v, p.pod, node))
	}
	p.Because = about(p.v, node, explainNode)
	return true
}

// showThreats tells what the pod's own status does not show yet of a node that is not known to be lost.
func (p *podCase) showThreats(node *corev1.Node) {
	if renewed, overdue := heartbeat(p.v, node); overdue {
		p.show("Node", "%s has not reported since %s, so the pod's status may be out of date. See: coracle why node/%[1]s", node.Name, when(renewed, p.v.Now))
	}
	if p.pod.DeletionTimestamp == nil && nodelifecycle.Tolerance(p.pod, node.Spec.Taints).Taint != nil {
		p.then("It %s.", fate(p.v, p.pod, node))
	}
}

func (p *podCase) terminating() {
	if c := podstatus.Condition(&p.pod.Status, corev1.DisruptionTarget); c != nil && c.Status == corev1.ConditionTrue {
		p.show("Deletion", "%s: %s", c.Reason, c.Message)
	}
	var running []string
	for _, c := range containersOf(p.pod) {
		if c.status.State.Running != nil {
			running = append(running, c.Name)
		}
	}
	deadline := p.pod.DeletionTimestamp.Time
	if p.pod.Spec.NodeName != "" && !podstatus.Finished(p.pod) && p.onLostNode() {
		return
	}
	if (len(running) == 0 || p.v.Now.After(deadline.Add(10*time.Second))) && p.heldByFinalizers(p.v, p.pod) {
		return
	}
	if len(running) == 0 {
		p.is(Terminating, "is deleted and its containers have stopped, so its node is about to remove it")
		return
	}
	p.is(Terminating, "is deleted, and is waiting for the container %s to stop", some(running))
	for _, c := range containersOf(p.pod) {
		if slices.Contains(running, c.Name) {
			p.stopping(c)
		}
	}
	p.cite("FailedPreStopHook", "FailedKillPod")
	p.then("The grace period ends at %s, when whatever still runs is killed.", when(deadline, p.v.Now))
	p.then("To cut it short: %s", p.kubectl("delete pod %s --grace-period 1", p.Name))
}

func (p *podCase) stopping(c container) {
	if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
		p.show("Deletion", "%s has a preStop hook, and gets its stop signal only after that.", c.Name)
	} else {
		p.show("Deletion", "%s has not exited on its stop signal. A process with id 1 ignores SIGTERM unless it handles it.", c.Name)
	}
	p.showLogs(c)
}

func (p *podCase) finished() {
	status := p.pod.Status
	// A sidecar is stopped once the others have ended, so its exit code says nothing.
	failed := slices.IndexFunc(containersOf(p.pod), func(c container) bool {
		return !c.isSidecar() && c.status.State.Terminated != nil && !c.succeeded()
	})
	switch {
	case status.Reason == "Evicted":
		p.is(Evicted, "was evicted by its node %s: %s", p.pod.Spec.NodeName, status.Message)
		p.then("A node under pressure first evicts the pods that use more than they request, so give it requests that match its use.")
	case status.Reason != "":
		p.is(EndedByNode, "was ended by its node %s (%s): %s", p.pod.Spec.NodeName, status.Reason, status.Message)
	case status.Phase == corev1.PodSucceeded:
		p.is(Completed, "has finished: every container exited with code 0, and its restartPolicy is %s", p.pod.Spec.RestartPolicy)
	case failed >= 0:
		p.crashed(containersOf(p.pod)[failed])
	default:
		p.is(EndedByNode, "has failed: %s", cmp.Or(status.Message, "its status gives no reason"))
	}
	p.then("A finished pod never runs again. It stays for its status and logs until it is deleted.")
}

// preparing explains a pod that has started no container yet.
func (p *podCase) preparing() {
	steps := []string{"Pulling", "Pulled"}
	if !p.hasSandbox() {
		steps = append(steps, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
	}
	event := p.events.latest(steps...)
	if event == nil || event.Reason == "Pulled" {
		p.is(Starting, "is starting on %s", p.pod.Spec.NodeName)
		return
	}
	switch p.cite(event.Reason); event.Reason {
	case "Pulling":
		p.is(Starting, "is starting on %s, which is %s", p.pod.Spec.NodeName, strings.Replace(event.Message, "Pulling", "pulling", 1))
	case "FailedCreatePodSandBox":
		p.is(SandboxFailed, "cannot start, because its node cannot set it up: %s", event.Message)
		p.then("The node keeps trying.")
	default:
		p.is(VolumeMissing, "cannot start, because a volume cannot be mounted: %s", event.Message)
		p.then("It starts by itself once that is mended.")
	}
}

func (p *podCase) hasSandbox() bool {
	c := podstatus.Condition(&p.pod.Status, corev1.PodReadyToStartContainers)
	return c != nil && c.Status == corev1.ConditionTrue
}
