package podspec

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime"
)

// A CPU limit is a quota of microseconds in each period.
const (
	cpuPeriod   = 100_000
	minCPUQuota = 1000
	// maxMilliCPU keeps a quota within what the kernel takes.
	maxMilliCPU = 1 << 30
)

func cgroupSettings(requests, limits v1.ResourceList) *cri.LinuxContainerResources {
	settings := &cri.LinuxContainerResources{
		CpuShares:          runtime.CPUShares(requests.Cpu().MilliValue()),
		MemoryLimitInBytes: limits.Memory().Value(),
	}
	// Memory and swap together have the same limit, so a container gets no swap.
	settings.MemorySwapLimitInBytes = settings.MemoryLimitInBytes
	if milli := limits.Cpu().MilliValue(); milli > 0 {
		settings.CpuPeriod, settings.CpuQuota = cpuPeriod, max(min(milli, maxMilliCPU)*cpuPeriod/1000, minCPUQuota)
	}
	return settings
}

// PodResources are the settings of a pod's cgroup. It has a limit only if the
// pod, or every one of its containers, has one.
func PodResources(pod *v1.Pod) *cri.LinuxContainerResources {
	limits := resource.PodLimits(pod, resource.PodResourcesOptions{})
	for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
		if slices.ContainsFunc(Containers(pod), func(c *v1.Container) bool { return !positive(effectiveLimits(pod, c), name) }) {
			delete(limits, name)
		}
	}
	return cgroupSettings(resource.PodRequests(pod, resource.PodResourcesOptions{}), limits)
}

func positive(list v1.ResourceList, name v1.ResourceName) bool {
	amount := list[name]
	return amount.Sign() > 0
}

// effectiveLimits falls back on the limits of the pod as a whole.
func effectiveLimits(pod *v1.Pod, c *v1.Container) v1.ResourceList {
	if pod.Spec.Resources == nil {
		return c.Resources.Limits
	}
	return withDefaults(c.Resources.Limits, pod.Spec.Resources.Limits)
}

func withDefaults(list, defaults v1.ResourceList) v1.ResourceList {
	merged := v1.ResourceList{}
	for _, source := range []v1.ResourceList{defaults, list} {
		for name, amount := range source {
			if amount.Sign() > 0 {
				merged[name] = amount
			}
		}
	}
	return merged
}

// ContainerResources are the settings of a container's cgroup.
func ContainerResources(pod *v1.Pod, c *v1.Container, node Node) *cri.LinuxContainerResources {
	settings := cgroupSettings(c.Resources.Requests, effectiveLimits(pod, c))
	settings.OomScoreAdj = oomScore(pod, c, node.Capacity.Memory().Value())
	return settings
}

// How ready the kernel is to kill a container when the node runs out of memory.
const (
	guaranteedScore = -997
	bestEffortScore = 1000
)

// oomScore puts a burstable container between the other classes, by the share of the node that it requests.
func oomScore(pod *v1.Pod, c *v1.Container, capacity int64) int64 {
	switch {
	case pod.Status.QOSClass == v1.PodQOSGuaranteed, pod.Spec.PriorityClassName == "system-node-critical":
		return guaranteedScore
	case pod.Status.QOSClass == v1.PodQOSBestEffort || capacity == 0:
		return bestEffortScore
	}
	share := int64(1000 * c.Resources.Requests.Memory().AsApproximateFloat64() / float64(capacity))
	return min(max(bestEffortScore-share, bestEffortScore+guaranteedScore), bestEffortScore-1)
}

// Widest allows whatever either of two settings allows.
func Widest(a, b *cri.LinuxContainerResources) *cri.LinuxContainerResources {
	looser := func(x, y int64) int64 {
		if x == 0 || y == 0 {
			return 0
		}
		return max(x, y)
	}
	memory := looser(a.MemoryLimitInBytes, b.MemoryLimitInBytes)
	return &cri.LinuxContainerResources{
		CpuShares: max(a.CpuShares, b.CpuShares), CpuPeriod: cpuPeriod, CpuQuota: looser(a.CpuQuota, b.CpuQuota),
		MemoryLimitInBytes: memory, MemorySwapLimitInBytes: memory,
	}
}
