package settings

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/internal/runtime"
)

// Capacity is all that the node has.
func (s *Settings) Capacity(m Machine) v1.ResourceList {
	pods := s.MaxPods
	if s.PodsPerCore > 0 {
		cores := (m.MilliCPU + 999) / 1000
		pods = min(pods, s.PodsPerCore*cores)
	}
	return v1.ResourceList{
		v1.ResourceCPU:                     *resource.NewMilliQuantity(m.MilliCPU, resource.DecimalSI),
		v1.ResourceMemory:                  bytesOf(m.Memory),
		v1.ResourceEphemeralStorage:        bytesOf(s.DiskAllowance.Value()),
		v1.ResourcePods:                    *resource.NewQuantity(pods, resource.DecimalSI),
		v1.ResourceHugePagesPrefix + "1Gi": bytesOf(0),
		v1.ResourceHugePagesPrefix + "2Mi": bytesOf(0),
	}
}

// Allocatable is what pods may request: the capacity less the reservations and the hard eviction thresholds.
func (s *Settings) Allocatable(m Machine) v1.ResourceList {
	list := s.Capacity(m)
	limits, disk := s.Limits(m), s.DiskAllowance.Value()
	list[v1.ResourceCPU] = *resource.NewMilliQuantity(limits.MilliCPU, resource.DecimalSI)
	list[v1.ResourceMemory] = bytesOf(limits.Memory - s.EvictionHard[MemoryAvailable].Of(m.Memory))
	list[v1.ResourceEphemeralStorage] = bytesOf(disk - s.reserved(v1.ResourceEphemeralStorage, 0) - s.EvictionHard[NodeFSAvailable].Of(disk))
	return list
}

// Limits bounds all pods together at the capacity less the reservations. That
// leaves the eviction thresholds as room in which to evict before the kernel kills.
func (s *Settings) Limits(m Machine) runtime.Limits {
	return runtime.Limits{
		MilliCPU: m.MilliCPU - s.reserved(v1.ResourceCPU, resource.Milli),
		Memory:   m.Memory - s.reserved(v1.ResourceMemory, 0),
		PIDs:     m.PIDs - s.reserved(resourcePIDs, 0),
		PodPIDs:  min(max(s.PodPidsLimit, 0), m.PIDs),
		LogSize:  s.ContainerLogMaxSize.Value(), LogFiles: int(s.ContainerLogMaxFiles),
	}
}

func (s *Settings) reserved(name v1.ResourceName, scale resource.Scale) int64 {
	kube, system := s.KubeReserved[name], s.SystemReserved[name]
	return kube.ScaledValue(scale) + system.ScaledValue(scale)
}

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(max(n, 0), resource.BinarySI) }
