// Package node keeps a node's own objects in the API: the Node and its Lease.
package node

import (
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	helpers "k8s.io/component-helpers/node/util"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// Description is what does not change while an agent runs.
type Description struct {
	Name string
	// Labels and Taints are set when the node first registers, and are the users' after that.
	Labels  map[string]string
	Taints  []v1.Taint
	Address string
	PodCIDR string
	// Port is where the agent serves HTTPS.
	Port int32
	Info v1.NodeSystemInfo
}

// Health is what may change: the node's size, by its settings, and what it is short of.
type Health struct {
	Capacity, Allocatable                     v1.ResourceList
	MemoryPressure, DiskPressure, PIDPressure bool
}

// criticalPriority is that of system-cluster-critical.
const criticalPriority = 2_000_000_000

// Critical says whether a pod is let in under pressure, never evicted, and stopped last.
func Critical(pod *v1.Pod) bool { return scheduling.PodPriority(pod) >= criticalPriority }

// Refuses lists the node's pressure conditions, if they keep a new pod out.
// Memory pressure alone only keeps out BestEffort pods that do not tolerate it.
func (h Health) Refuses(pod *v1.Pod) (conditions []v1.NodeConditionType) {
	for _, c := range (facts{Health: h}).conditions() {
		if c.Type != v1.NodeReady && c.Status == v1.ConditionTrue {
			conditions = append(conditions, c.Type)
		}
	}
	taint := &v1.Taint{Key: v1.TaintNodeMemoryPressure, Effect: v1.TaintEffectNoSchedule}
	if Critical(pod) || !h.DiskPressure && !h.PIDPressure &&
		(pod.Status.QOSClass != v1.PodQOSBestEffort || scheduling.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, taint, false)) {
		return nil
	}
	return conditions
}

// facts is all that a node's status follows from.
type facts struct {
	Description
	Health
	images       []v1.ContainerImage
	shuttingDown bool
}

func (d Description) object() *v1.Node {
	labels := map[string]string{
		v1.LabelHostname: d.Name,
		v1.LabelOSStable: d.Info.OperatingSystem, "beta.kubernetes.io/os": d.Info.OperatingSystem,
		v1.LabelArchStable: d.Info.Architecture, "beta.kubernetes.io/arch": d.Info.Architecture,
	}
	maps.Copy(labels, d.Labels)
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: d.Name, Labels: labels,
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec: v1.NodeSpec{Taints: d.Taints},
	}
	if d.PodCIDR != "" {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = d.PodCIDR, []string{d.PodCIDR}
	}
	return node
}

// status keeps what others own in old: their conditions, and extended resources.
// It leaves heartbeat times alone, so that it equals old unless there is news.
func (f facts) status(old v1.NodeStatus, now time.Time) v1.NodeStatus {
	status := *old.DeepCopy()
	status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: f.Address}, {Type: v1.NodeHostName, Address: f.Name}}
	status.DaemonEndpoints.KubeletEndpoint.Port = f.Port
	status.NodeInfo, status.Images = f.Info, f.images
	status.Capacity, status.Allocatable = v1.ResourceList{}, v1.ResourceList{}
	for name, amount := range old.Capacity {
		if strings.Contains(string(name), "/") {
			status.Capacity[name], status.Allocatable[name] = amount, amount
		}
	}
	maps.Copy(status.Capacity, f.Capacity)
	maps.Copy(status.Allocatable, f.Allocatable)
	for _, own := range f.conditions() {
		condition := own.NodeCondition
		condition.LastTransitionTime = metav1.NewTime(now)
		i, earlier := helpers.GetNodeCondition(&status, condition.Type)
		if earlier == nil {
			status.Conditions = append(status.Conditions, condition)
			continue
		}
		if condition.LastHeartbeatTime = earlier.LastHeartbeatTime; earlier.Status == condition.Status {
			condition.LastTransitionTime = earlier.LastTransitionTime
		}
		status.Conditions[i] = condition
	}
	return status
}

// beat marks the agent's own conditions as fresh.
func (f facts) beat(status *v1.NodeStatus, now time.Time) {
	own := f.conditions()
	for i := range status.Conditions {
		if slices.ContainsFunc(own, func(c condition) bool { return c.Type == status.Conditions[i].Type }) {
			status.Conditions[i].LastHeartbeatTime = metav1.NewTime(now)
		}
	}
}

// condition has the reason of the event that announces it.
type condition struct {
	v1.NodeCondition
	event string
}

func (f facts) conditions() []condition {
	pressure := func(kind v1.NodeConditionType, short bool, fine, fineText, lacking, lackingText string) condition {
		status, name, text := v1.ConditionFalse, fine, fineText
		if short {
			status, name, text = v1.ConditionTrue, lacking, lackingText
		}
		return condition{v1.NodeCondition{Type: kind, Status: status, Reason: "KubeletHas" + name, Message: "kubelet has " + text}, "NodeHas" + name}
	}
	ready := condition{v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"}, "NodeReady"}
	if f.shuttingDown {
		ready = condition{v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionFalse, Reason: "KubeletNotReady", Message: "node is shutting down"}, "NodeNotReady"}
	}
	return []condition{
		pressure(v1.NodeMemoryPressure, f.MemoryPressure, "SufficientMemory", "sufficient memory available", "InsufficientMemory", "insufficient memory available"),
		pressure(v1.NodeDiskPressure, f.DiskPressure, "NoDiskPressure", "no disk pressure", "DiskPressure", "disk pressure"),
		pressure(v1.NodePIDPressure, f.PIDPressure, "SufficientPID", "sufficient PID available", "InsufficientPID", "insufficient PID available"),
		ready,
	}
}
