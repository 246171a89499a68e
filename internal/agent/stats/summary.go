package stats

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	api "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

// Summary is /stats/summary. Unless it is only for CPU and memory, it walks the files that pods have written.
func (c *Collector) Summary(ctx context.Context, onlyCPUAndMemory bool) (*api.Summary, error) {
	s, earlier, err := c.sampleWithBaseline(ctx)
	if err != nil {
		return nil, err
	}
	started := metav1.NewTime(c.started)
	summary := &api.Summary{Pods: []api.PodStats{}, Node: api.NodeStats{
		NodeName: c.node, StartTime: started,
		CPU:    cpuStats(earlier, nodeKey, s.node.Node.CPU, c.started),
		Memory: memoryStats(s.node.Node.Memory),
		SystemContainers: []api.ContainerStats{{
			Name: api.SystemContainerPods, StartTime: started,
			CPU:    cpuStats(earlier, podsKey, s.node.Pods.CPU, c.started),
			Memory: memoryStats(s.node.Pods.Memory),
		}},
	}}
	for _, pod := range s.pods {
		summary.Pods = append(summary.Pods, podStats(pod, earlier))
	}
	if onlyCPUAndMemory {
		return summary, nil
	}
	return summary, c.complete(ctx, summary, s)
}

// complete adds all that is neither CPU nor memory.
func (c *Collector) complete(ctx context.Context, summary *api.Summary, s *sample) error {
	disk, err := c.filesystem(ctx)
	if err != nil {
		return err
	}
	node := &summary.Node
	node.Fs, node.Network = (*api.FsStats)(&disk), networkStats(s.node.Network)
	node.Runtime = &api.RuntimeStats{ImageFs: node.Fs, ContainerFs: node.Fs}
	node.Rlimit = &api.RlimitStats{Time: metav1.Now(), NumOfRunningProcesses: new(int64(s.node.Node.Tasks))}
	for i, pod := range s.pods {
		stats := &summary.Pods[i]
		stats.Network = networkStats(pod.usage.GetNetwork())
		stats.ProcessStats = &api.ProcessStats{ProcessCount: value(pod.usage.GetProcess().GetProcessCount())}
		c.addStorage(ctx, stats, pod, disk)
	}
	return nil
}

func podStats(pod podSample, earlier baseline) api.PodStats {
	started := pod.CreationTimestamp
	if pod.Status.StartTime != nil {
		started = *pod.Status.StartTime
	}
	stats := api.PodStats{
		PodRef:     api.PodReference{Name: pod.Name, Namespace: pod.Namespace, UID: string(pod.UID)},
		StartTime:  started,
		CPU:        cpuStats(earlier, pod.sandboxID, pod.usage.GetCpu(), started.Time),
		Memory:     memoryStats(pod.usage.GetMemory()),
		Containers: []api.ContainerStats{},
	}
	for _, container := range pod.containers {
		started := at(container.StartedAt)
		stats.Containers = append(stats.Containers, api.ContainerStats{
			Name: container.name(), StartTime: started,
			CPU:    cpuStats(earlier, container.Id, container.usage.Cpu, started.Time),
			Memory: memoryStats(container.usage.Memory),
		})
	}
	return stats
}

func cpuStats(earlier baseline, key string, usage *cri.CpuUsage, started time.Time) *api.CPUStats {
	if usage == nil {
		return nil
	}
	return &api.CPUStats{
		Time:                 at(usage.Timestamp),
		UsageCoreNanoSeconds: value(usage.UsageCoreNanoSeconds),
		UsageNanoCores:       earlier.nanoCores(key, usage, started),
	}
}

func memoryStats(usage *cri.MemoryUsage) *api.MemoryStats {
	if usage == nil {
		return nil
	}
	return &api.MemoryStats{
		Time:           at(usage.Timestamp),
		AvailableBytes: value(usage.AvailableBytes), UsageBytes: value(usage.UsageBytes),
		WorkingSetBytes: value(usage.WorkingSetBytes), RSSBytes: value(usage.RssBytes),
		PageFaults: value(usage.PageFaults), MajorPageFaults: value(usage.MajorPageFaults),
	}
}

func networkStats(usage *cri.NetworkUsage) *api.NetworkStats {
	if usage == nil {
		return nil
	}
	stats := &api.NetworkStats{Time: at(usage.Timestamp)}
	for i, link := range interfaces(usage) {
		stats.Interfaces = append(stats.Interfaces, api.InterfaceStats{
			Name:    link.Name,
			RxBytes: value(link.RxBytes), RxErrors: value(link.RxErrors),
			TxBytes: value(link.TxBytes), TxErrors: value(link.TxErrors),
		})
		if link == usage.DefaultInterface {
			stats.InterfaceStats = stats.Interfaces[i]
		}
	}
	return stats
}

// interfaces lists each link once, whether or not the runtime repeats the default one among the rest.
func interfaces(usage *cri.NetworkUsage) (links []*cri.NetworkInterfaceUsage) {
	if usage.GetDefaultInterface() != nil {
		links = append(links, usage.DefaultInterface)
	}
	for _, link := range usage.GetInterfaces() {
		if link.Name != usage.DefaultInterface.GetName() {
			links = append(links, link)
		}
	}
	return links
}

func at(unixNano int64) metav1.Time { return metav1.NewTime(time.Unix(0, unixNano)) }

func value(v *cri.UInt64Value) *uint64 {
	if v == nil {
		return nil
	}
	return new(v.Value)
}
