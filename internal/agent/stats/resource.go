package stats

import (
	"context"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// resourceMetrics is /metrics/resource, which the metrics API reads.
func (c *Collector) resourceMetrics(ctx context.Context, p page) error {
	s, err := c.sample(ctx)
	if err != nil {
		return err
	}
	p.with().gauge("resource_scrape_error", "1 if measuring failed.", 0)
	addResources(p.with(), "node", s.node.Node.CPU, s.node.Node.Memory)
	for _, pod := range s.pods {
		ofPod := p.with("namespace", pod.Namespace, "pod", pod.Name)
		addResources(ofPod, "pod", pod.usage.GetCpu(), pod.usage.GetMemory())
		for _, container := range pod.containers {
			ofContainer := ofPod.with("container", container.name())
			addResources(ofContainer, "container", container.usage.Cpu, container.usage.Memory)
			ofContainer.gauge("container_start_time_seconds", startTimeHelp, seconds(container.StartedAt))
		}
	}
	return nil
}

const startTimeHelp = "When the container started, in Unix time."

func addResources(s series, kind string, cpu *cri.CpuUsage, memory *cri.MemoryUsage) {
	addCPU(s, kind, cpu)
	addWorkingSet(s, kind, memory)
}

func addCPU(s series, kind string, cpu *cri.CpuUsage) {
	if used := cpu.GetUsageCoreNanoSeconds(); used != nil {
		s.at(cpu.Timestamp).counter(kind+"_cpu_usage_seconds_total", "CPU time that the "+kind+" has used.", seconds(used.Value))
	}
}

func addWorkingSet(s series, kind string, memory *cri.MemoryUsage) {
	if used := memory.GetWorkingSetBytes(); used != nil {
		s.at(memory.Timestamp).gauge(kind+"_memory_working_set_bytes", "Memory that the "+kind+" uses, less inactive file cache.", float64(used.Value))
	}
}
