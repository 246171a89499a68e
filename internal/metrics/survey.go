package metrics

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	api "k8s.io/metrics/pkg/apis/metrics"

	"github.com/coracle/coracle/internal/runtime/simulated"
)

// survey turns nodes and pods into their metrics, and leaves out those that have none.
type survey struct {
	meter *meter
	nodes corelisters.NodeLister
	pods  corelisters.PodLister
}

func isSimulated(node *v1.Node) bool { return node.Labels[simulated.Label] == "true" }

func (s survey) measure(ctx context.Context, nodes []*v1.Node) map[string]map[subject]usage {
	return s.meter.measure(ctx, slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool { return isLost(node) || isSimulated(node) }))
}

func (s survey) ofNodes(ctx context.Context, nodes []*v1.Node) (items []api.NodeMetrics, err error) {
	measured := s.measure(ctx, nodes)
	var scripted map[string]usage
	if slices.ContainsFunc(nodes, isSimulated) {
		if scripted, err = s.simulatedTotals(); err != nil {
			return nil, err
		}
	}
	for _, node := range nodes {
		used, found := measured[node.Name][subject{}]
		if isSimulated(node) && !isLost(node) {
			used, found = s.justNow(scripted[node.Name]), true
		}
		if found {
			items = append(items, api.NodeMetrics{
				ObjectMeta: metaOf(node), Timestamp: metav1.NewTime(used.at), Window: metav1.Duration{Duration: used.window}, Usage: used.resources(),
			})
		}
	}
	return items, nil
}

// simulatedTotals adds up, for each node, what its pods' annotations say that they use.
func (s survey) simulatedTotals() (map[string]usage, error) {
	pods, err := s.pods.List(labels.Everything())
	totals := map[string]usage{}
	for _, pod := range pods {
		total := totals[pod.Spec.NodeName]
		for _, container := range running(pod) {
			used := simulatedUsage(pod, container)
			total.nanoCores, total.memory = total.nanoCores+used.nanoCores, total.memory+used.memory
		}
		totals[pod.Spec.NodeName] = total
	}
	return totals, err
}

func simulatedUsage(pod *v1.Pod, container string) usage {
	milliCPU, bytes := simulated.Usage(pod, container)
	return usage{nanoCores: milliCPU * 1e6, memory: bytes}
}

func (s survey) justNow(u usage) usage {
	u.at, u.window = time.Now(), s.meter.resolution
	return u
}

func (s survey) ofPods(ctx context.Context, pods []*v1.Pod) (items []api.PodMetrics, _ error) {
	nodes := map[string]*v1.Node{}
	for _, pod := range pods {
		if node, err := s.nodes.Get(pod.Spec.NodeName); err == nil && !isLost(node) && pod.Status.Phase == v1.PodRunning {
			nodes[node.Name] = node
		}
	}
	measured := s.measure(ctx, slices.Collect(maps.Values(nodes)))
	for _, pod := range pods {
		node := nodes[pod.Spec.NodeName]
		if node == nil || pod.Status.Phase != v1.PodRunning {
			continue
		}
		item, whole := podMetrics(pod, func(container string) (usage, bool) {
			if isSimulated(node) {
				return s.justNow(simulatedUsage(pod, container)), true
			}
			used, found := measured[node.Name][subject{pod.Namespace, pod.Name, container}]
			return used, found
		})
		if whole {
			items = append(items, item)
		}
	}
	return items, nil
}

// podMetrics needs every running container: a part would pass for a pod that uses little.
func podMetrics(pod *v1.Pod, of func(container string) (usage, bool)) (item api.PodMetrics, whole bool) {
	item.ObjectMeta = metaOf(pod)
	for _, container := range running(pod) {
		used, found := of(container)
		if !found {
			return item, false
		}
		item.Containers = append(item.Containers, api.ContainerMetrics{Name: container, Usage: used.resources()})
		if used.window > item.Window.Duration {
			item.Timestamp, item.Window.Duration = metav1.NewTime(used.at), used.window
		}
	}
	return item, len(item.Containers) > 0
}

func running(pod *v1.Pod) (containers []string) {
	for _, statuses := range [][]v1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses} {
		for i := range statuses {
			if statuses[i].State.Running != nil {
				containers = append(containers, statuses[i].Name)
			}
		}
	}
	return containers
}

func metaOf(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: object.GetName(), Namespace: object.GetNamespace(), Labels: object.GetLabels(), CreationTimestamp: metav1.Now()}
}

func (u usage) resources() v1.ResourceList {
	return v1.ResourceList{
		v1.ResourceCPU:    *resource.NewScaledQuantity(u.nanoCores, resource.Nano),
		v1.ResourceMemory: *resource.NewQuantity(u.memory, resource.BinarySI),
	}
}
