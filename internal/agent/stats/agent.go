package stats

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// agentMetrics is the node's part of /metrics. The rest is about the process.
func (c *Collector) agentMetrics(ctx context.Context, p page) error {
	sandboxes, err := c.runtime.ListPodSandbox(ctx, &cri.PodSandboxFilter{State: &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_READY}})
	if err != nil {
		return fmt.Errorf("list the pods of node %s: %w", c.node, err)
	}
	containers, err := c.runtime.ListContainers(ctx, nil)
	if err != nil {
		return fmt.Errorf("list the containers of node %s: %w", c.node, err)
	}
	p.with("node", c.node).gauge("kubelet_node_name", "Always 1; the label is the node's name.", 1)
	p.with().gauge("kubelet_running_pods", "Pods that have a sandbox.", float64(len(sandboxes)))
	states := map[cri.ContainerState]float64{cri.ContainerState_CONTAINER_RUNNING: 0}
	for _, container := range containers {
		states[container.State]++
	}
	for state, count := range states {
		label := strings.ToLower(strings.TrimPrefix(state.String(), "CONTAINER_"))
		p.with("container_state", label).gauge("kubelet_running_containers", "Containers in each state.", count)
	}
	pods, active := c.pods.Pods(), 0
	for _, pod := range pods {
		if pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
			active++
		}
	}
	p.with("static", "").gauge("kubelet_desired_pods", "Pods that are bound to the node.", float64(len(pods)))
	p.with("static", "").gauge("kubelet_active_pods", "Pods of the node that have not finished.", float64(active))
	return nil
}

// probeMetrics is /metrics/probes.
func (c *Collector) probeMetrics(_ context.Context, p page) error {
	for _, pod := range c.pods.Pods() {
		for _, record := range c.pods.Probes(pod.Namespace, pod.Name) {
			s := p.with("namespace", pod.Namespace, "pod", pod.Name, "pod_uid", string(pod.UID), "container", record.Container, "probe_type", string(record.Type))
			for result, count := range map[string]uint64{"successful": record.Totals.Successful, "failed": record.Totals.Failed, "unknown": record.Totals.Unknown} {
				if count > 0 {
					s.with("result", result).counter("prober_probe_total", "Attempts of each probe, by result.", float64(count))
				}
			}
		}
	}
	return nil
}
