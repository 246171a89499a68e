package container

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/prometheus/procfs"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/runtime"
)

// noMemoryLimit is above any real limit, and below the numbers by which v1 and v2 show that there is none.
const noMemoryLimit = 1 << 62

func count(n uint64) *cri.UInt64Value { return &cri.UInt64Value{Value: n} }

// NodeStats implements runtime.Runtime.
func (r *Runtime) NodeStats(context.Context) (*runtime.NodeStats, error) {
	read, err := r.usages()
	if err != nil {
		return nil, err
	}
	node, nodeErr := r.nodeUsage(read)
	pods, podsErr := read(runtime.PodsCgroup)
	if err := errors.Join(nodeErr, podsErr); err != nil {
		return nil, err
	}
	return &runtime.NodeStats{Node: node, Pods: pods, Network: readNetwork(os.Getpid())}, nil
}

// ListPodSandboxStats implements runtime.Runtime. It leaves out what ends while it reads.
func (r *Runtime) ListPodSandboxStats(_ context.Context, filter *cri.PodSandboxStatsFilter) (list []*cri.PodSandboxStats, _ error) {
	read, err := r.usages()
	if err != nil {
		return nil, err
	}
	for _, s := range r.ReadySandboxes(filter) {
		pod, err := read(s.Own.cgroup())
		if err != nil && s.Ready() {
			return nil, err
		}
		if err != nil {
			continue
		}
		stats := &cri.LinuxPodSandboxStats{
			Cpu: pod.CPU, Memory: pod.Memory,
			Process: &cri.ProcessUsage{Timestamp: pod.CPU.Timestamp, ProcessCount: count(pod.Tasks)},
		}
		for _, c := range r.ContainersOf(s) {
			if !c.Running() {
				continue
			}
			if usage, err := read(c.Own.cgroup); err == nil {
				stats.Containers = append(stats.Containers, &cri.ContainerStats{Attributes: c.StatsAttributes(), Cpu: usage.CPU, Memory: usage.Memory})
			}
			if stats.Network == nil {
				stats.Network = readNetwork(int(c.Own.pid.Load()))
			}
		}
		list = append(list, &cri.PodSandboxStats{Attributes: s.StatsAttributes(), Linux: stats})
	}
	return list, nil
}

// usageReader tells what the cgroup at a path uses.
type usageReader func(path string) (runtime.Usage, error)

func (r *Runtime) usages() (usageReader, error) {
	if hasController(cgroup.Memory) {
		return readUsage, nil
	}
	return r.estimate()
}

func readUsage(path string) (runtime.Usage, error) {
	group, err := openCgroup(path)
	if err != nil {
		return runtime.Usage{}, err
	}
	stats, err := group.Stats(&cgroups.StatsOptions{Controllers: cgroups.CPU | cgroups.Memory | cgroups.Pids})
	if err != nil {
		return runtime.Usage{}, fmt.Errorf("read the statistics of cgroup %s: %w", path, err)
	}
	now := time.Now().UnixNano()
	return runtime.Usage{
		CPU:    &cri.CpuUsage{Timestamp: now, UsageCoreNanoSeconds: count(stats.CpuStats.CpuUsage.TotalUsage)},
		Memory: memoryUsage(stats.MemoryStats, cgroupV2(), now),
		Tasks:  stats.PidsStats.Current,
	}, nil
}

// memoryUsage counts as the working set all but the file pages that the kernel would drop first, as cAdvisor does.
func memoryUsage(stats cgroups.MemoryStats, v2 bool, now int64) *cri.MemoryUsage {
	prefix, anonymous := "total_", "total_rss"
	if v2 {
		prefix, anonymous = "", "anon"
	}
	used, limit := stats.Usage.Usage, stats.Usage.Limit
	workingSet := used - min(used, stats.Stats[prefix+"inactive_file"])
	usage := &cri.MemoryUsage{
		Timestamp: now, UsageBytes: count(used), WorkingSetBytes: count(workingSet), RssBytes: count(stats.Stats[anonymous]),
		PageFaults: count(stats.Stats[prefix+"pgfault"]), MajorPageFaults: count(stats.Stats[prefix+"pgmajfault"]),
	}
	if limit > 0 && limit < noMemoryLimit {
		usage.AvailableBytes = count(limit - min(limit, workingSet))
	}
	return usage
}

// readNetwork reads the links of a process's network namespace. It is nil if the process has gone.
func readNetwork(pid int) *cri.NetworkUsage {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	links, err := process.NetDev()
	if err != nil {
		return nil
	}
	usage := &cri.NetworkUsage{Timestamp: time.Now().UnixNano()}
	for _, name := range slices.Sorted(maps.Keys(links)) {
		link := links[name]
		counts := &cri.NetworkInterfaceUsage{
			Name: name, RxBytes: count(link.RxBytes), RxErrors: count(link.RxErrors), TxBytes: count(link.TxBytes), TxErrors: count(link.TxErrors),
		}
		if name == "eth0" {
			usage.DefaultInterface = counts
		} else if name != "lo" {
			usage.Interfaces = append(usage.Interfaces, counts)
		}
	}
	return usage
}
