package stats

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	api "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/coracle/coracle/internal/agent/logs"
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
		stats := podStats(pod, earlier)
		if !onlyCPUAndMemory {
			stats.Network = networkStats(pod.usage.GetNetwork())
			stats.ProcessStats = &api.ProcessStats{ProcessCount: value(pod.usage.GetProcess().GetProcessCount())}
			c.addStorage(ctx, &stats, pod)
		}
		summary.Pods = append(summary.Pods, stats)
	}
	if !onlyCPUAndMemory {
		summary.Node.Network = networkStats(s.node.Network)
		summary.Node.Rlimit = &api.RlimitStats{Time: metav1.Now(), NumOfRunningProcesses: new(int64(s.node.Node.Tasks))}
	}
	return summary, nil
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

func (c *Collector) addStorage(ctx context.Context, stats *api.PodStats, pod podSample) {
	var totalBytes, totalInodes uint64
	used := func(bytes, inodes uint64) *api.FsStats {
		totalBytes, totalInodes = totalBytes+bytes, totalInodes+inodes
		return &api.FsStats{Time: metav1.Now(), UsedBytes: &bytes, InodesUsed: &inodes}
	}
	for i, container := range pod.containers {
		stats.Containers[i].Logs = used(logs.Size(container.LogPath))
		if layer, err := c.runtime.WritableLayer(ctx, container.Id); err == nil { // or it has just been removed
			stats.Containers[i].Rootfs = used(layer.GetUsedBytes().GetValue(), layer.GetInodesUsed().GetValue())
		}
	}
	stats.EphemeralStorage = used(totalBytes, totalInodes)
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
