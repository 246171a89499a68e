package runtime

import (
	"path"

	v1 "k8s.io/api/core/v1"
)

// The cgroups that hold a node's pods, named as the kubelet's cgroupfs driver names them.
const (
	PodsCgroup       = "/kubepods"
	BurstableCgroup  = PodsCgroup + "/burstable"
	BestEffortCgroup = PodsCgroup + "/besteffort"
)

// PodCgroup is the cgroup of a pod, for its sandbox's CgroupParent.
func PodCgroup(class v1.PodQOSClass, podUID string) string {
	parent := PodsCgroup
	switch class {
	case v1.PodQOSBurstable:
		parent = BurstableCgroup
	case v1.PodQOSBestEffort:
		parent = BestEffortCgroup
	}
	return path.Join(parent, "pod"+podUID)
}

// The range of a cgroup's CPU shares.
const (
	MinCPUShares = 2
	MaxCPUShares = 262144
)

// CPUShares is the weight that a CPU request earns.
func CPUShares(milliCPU int64) int64 {
	return min(max(min(milliCPU, MaxCPUShares)*1024/1000, MinCPUShares), MaxCPUShares)
}
