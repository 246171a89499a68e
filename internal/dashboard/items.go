package dashboard

import (
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/core"
	"github.com/coracle/coracle/internal/controller/autoscaler"
	"github.com/coracle/coracle/internal/nodestatus"
	"github.com/coracle/coracle/internal/podrefs"
	"github.com/coracle/coracle/internal/podstatus"
)

// The types of this file are what the page is sent. web/types.d.ts declares them again, for its checker.

type setup struct {
	Title string `json:"title"`
	// Changes has the command for each change that is allowed, with NODE for the node's name.
	Changes map[string]string `json:"changes"`
}

// health is what is wrong with the picture.
type health struct {
	Reachable bool     `json:"reachable"`
	Gaps      []string `json:"gaps"`
}

// amounts are millicores and bytes.
type amounts struct {
	CPU    int64 `json:"cpu"`
	Memory int64 `json:"memory"`
}

func amountsOf(list corev1.ResourceList) amounts {
	return amounts{CPU: list.Cpu().MilliValue(), Memory: list.Memory().Value()}
}

type nodeItem struct {
	Name        string   `json:"name"`
	Ready       bool     `json:"ready"`
	Cordoned    bool     `json:"cordoned"`
	Roles       []string `json:"roles"`
	Taints      []string `json:"taints"`
	Allocatable amounts  `json:"allocatable"`
}

func nodeItemOf(node *corev1.Node) any {
	item := nodeItem{Name: node.Name, Cordoned: node.Spec.Unschedulable, Allocatable: amountsOf(node.Status.Allocatable), Roles: []string{}, Taints: []string{}}
	item.Ready = nodestatus.Ready(node)
	for _, label := range slices.Sorted(maps.Keys(node.Labels)) {
		if role, ok := strings.CutPrefix(label, "node-role.kubernetes.io/"); ok {
			item.Roles = append(item.Roles, role)
		}
	}
	for _, taint := range node.Spec.Taints {
		item.Taints = append(item.Taints, taint.ToString())
	}
	return item
}

type podItem struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	// Status is kubectl's column. State is ready, starting, failing, leaving or finished.
	Status     string   `json:"status"`
	State      string   `json:"state"`
	Workload   workload `json:"workload,omitzero"`
	Requests   amounts  `json:"requests"`
	Containers []string `json:"containers"`
}

type workload struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func podItemOf(pod *corev1.Pod) any {
	item := podItem{Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Status: core.PodStatus(pod), Workload: workloadOf(pod)}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		item.State = "finished"
	case pod.DeletionTimestamp != nil:
		item.State = "leaving"
	case podstatus.Ready(pod):
		item.State = "ready"
	case pod.Status.Phase == corev1.PodFailed || isFailing(pod):
		item.State = "failing"
	default:
		item.State = "starting"
	}
	if !podstatus.Finished(pod) {
		item.Requests = amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	}
	item.Containers = []string{pod.Spec.Containers[0].Name} // the one whose log is shown first
	for container := range podrefs.Containers(&pod.Spec) {
		if container.Name != item.Containers[0] {
			item.Containers = append(item.Containers, container.Name)
		}
	}
	return item
}

func isFailing(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		waiting, ended := c.State.Waiting, c.State.Terminated
		return waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" || ended != nil && ended.ExitCode != 0
	})
}

// workloadOf tells a Deployment by its ReplicaSet's name, which spares a watch of them all.
func workloadOf(pod *corev1.Pod) workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return workload{}
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return workload{"Deployment", name}
	}
	return workload{owner.Kind, owner.Name}
}

// plotSpan is how far back an autoscaler's plot goes.
const plotSpan = 30 * time.Minute

type autoscalerItem struct {
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Min       int32   `json:"min"`
	Max       int32   `json:"max"`
	Points    []point `json:"points"`
}

// point holds from its time, in Unix milliseconds, until the next.
type point struct {
	At       int64 `json:"at"`
	Replicas int32 `json:"replicas"`
	// Load is the metric that is highest against its target, or nil if none can be read.
	Load *autoscaler.Load `json:"load"`
}

// autoscalerItemOf adds the autoscaler's present state to its earlier points.
func autoscalerItemOf(hpa *autoscalingv2.HorizontalPodAutoscaler, earlier []point, now time.Time) autoscalerItem {
	latest := point{At: now.UnixMilli(), Replicas: hpa.Status.CurrentReplicas}
	for i, status := range hpa.Status.CurrentMetrics[:min(len(hpa.Status.CurrentMetrics), len(hpa.Spec.Metrics))] {
		if load, ok := autoscaler.LoadOf(hpa.Spec.Metrics[i], status); ok && (latest.Load == nil || load.Ratio > latest.Load.Ratio) {
			latest.Load = &load
		}
	}
	for len(earlier) > 1 && earlier[1].At < now.Add(-plotSpan).UnixMilli() {
		earlier = earlier[1:]
	}
	return autoscalerItem{Namespace: hpa.Namespace, Name: hpa.Name, Min: ptr.Deref(hpa.Spec.MinReplicas, 1), Max: hpa.Spec.MaxReplicas, Points: append(earlier, latest)}
}
