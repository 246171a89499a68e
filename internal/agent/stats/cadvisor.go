package stats

import (
	"context"
	"path"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime"
)

// cadvisorMetrics is /metrics/cadvisor, which has a series for each cgroup.
// Dashboards tell a container from its pod and the node by container!="".
func (c *Collector) cadvisorMetrics(ctx context.Context, p page) error {
	s, err := c.sample(ctx)
	if err != nil {
		return err
	}
	if node := c.pods.Node(); node != nil {
		p.with().gauge("machine_cpu_cores", "The node's CPU capacity.", node.Status.Capacity.Cpu().AsApproximateFloat64())
		p.with().gauge("machine_memory_bytes", "The node's memory capacity.", node.Status.Capacity.Memory().AsApproximateFloat64())
	}
	p.with().gauge("container_scrape_error", "1 if measuring failed.", 0)
	group := func(id, namespace, pod, container, image, name string) series {
		return p.with("id", id, "namespace", namespace, "pod", pod, "container", container, "image", image, "name", name)
	}
	root := group("/", "", "", "", "", "")
	addCgroup(root, s.node.Node.CPU, s.node.Node.Memory)
	addNetwork(root, s.node.Network)
	addCgroup(group(runtime.PodsCgroup, "", "", "", "", ""), s.node.Pods.CPU, s.node.Pods.Memory)
	for _, pod := range s.pods {
		cgroup := runtime.PodCgroup(pod.Status.QOSClass, string(pod.UID))
		ofPod := group(cgroup, pod.Namespace, pod.Name, "", "", "")
		addCgroup(ofPod, pod.usage.GetCpu(), pod.usage.GetMemory())
		addNetwork(ofPod, pod.usage.GetNetwork())
		for _, container := range pod.containers {
			ofContainer := group(path.Join(cgroup, container.Id), pod.Namespace, pod.Name, container.name(), container.GetImage().GetImage(), container.Id)
			addCgroup(ofContainer, container.usage.Cpu, container.usage.Memory)
			addSpec(ofContainer, container)
		}
	}
	return nil
}

func addCgroup(s series, cpu *cri.CpuUsage, memory *cri.MemoryUsage) {
	s.gauge("container_last_seen", "When the cgroup was last measured, in Unix time.", float64(time.Now().Unix()))
	addCPU(s.with("cpu", "total"), "container", cpu)
	if memory == nil {
		return
	}
	addWorkingSet(s, "container", memory)
	s = s.at(memory.Timestamp)
	s.gauge("container_memory_usage_bytes", "Memory in use, with all file cache.", float64(memory.UsageBytes.GetValue()))
	s.gauge("container_memory_rss", "Anonymous memory in use, in bytes.", float64(memory.RssBytes.GetValue()))
	for kind, faults := range map[string]*cri.UInt64Value{"pgfault": memory.PageFaults, "pgmajfault": memory.MajorPageFaults} {
		s.with("failure_type", kind, "scope", "hierarchy").counter("container_memory_failures_total", "Page faults.", float64(faults.GetValue()))
	}
}

func addNetwork(s series, usage *cri.NetworkUsage) {
	for _, link := range interfaces(usage) {
		s := s.at(usage.Timestamp).with("interface", link.Name)
		s.counter("container_network_receive_bytes_total", "Bytes received.", float64(link.RxBytes.GetValue()))
		s.counter("container_network_receive_errors_total", "Errors in receiving.", float64(link.RxErrors.GetValue()))
		s.counter("container_network_transmit_bytes_total", "Bytes sent.", float64(link.TxBytes.GetValue()))
		s.counter("container_network_transmit_errors_total", "Errors in sending.", float64(link.TxErrors.GetValue()))
	}
}

func addSpec(s series, container containerSample) {
	limits := container.GetResources().GetLinux()
	s.gauge("container_start_time_seconds", startTimeHelp, float64(container.StartedAt/1e9))
	s.gauge("container_spec_cpu_shares", "The container's CPU weight.", float64(limits.GetCpuShares()))
	s.gauge("container_spec_cpu_period", "The period of the CPU limit, in microseconds.", float64(limits.GetCpuPeriod()))
	s.gauge("container_spec_memory_limit_bytes", "The memory limit, or 0 for none.", float64(limits.GetMemoryLimitInBytes()))
	if limits.GetCpuQuota() > 0 {
		s.gauge("container_spec_cpu_quota", "CPU time allowed in each period, in microseconds.", float64(limits.CpuQuota))
	}
}
