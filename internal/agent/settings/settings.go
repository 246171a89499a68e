// Package settings holds what can be changed on a running node: how much of it
// pods may have, when it evicts, and what it collects. It reads them from
// ConfigMaps, in the kubelet's words or in those of OpenShift's node-config.yaml.
package settings

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Signal names something that a node can run short of.
type Signal string

// The signals that eviction thresholds are set on. A node has one disk, so
// those of nodefs and imagefs measure the same.
const (
	MemoryAvailable   Signal = "memory.available"
	NodeFSAvailable   Signal = "nodefs.available"
	NodeFSInodesFree  Signal = "nodefs.inodesFree"
	ImageFSAvailable  Signal = "imagefs.available"
	ImageFSInodesFree Signal = "imagefs.inodesFree"
	PIDAvailable      Signal = "pid.available"
)

// Signals lists the signals in the order in which a node attends to them.
func Signals() []Signal {
	return []Signal{MemoryAvailable, NodeFSAvailable, ImageFSAvailable, NodeFSInodesFree, ImageFSInodesFree, PIDAvailable}
}

// resourcePIDs can be reserved, though no pod requests it.
const resourcePIDs v1.ResourceName = "pid"

// Settings has the meanings of the kubelet's settings of the same names. It is not changed once in force.
type Settings struct {
	MaxPods, PodsPerCore, PodPidsLimit int64
	KubeReserved, SystemReserved       v1.ResourceList
	// DiskAllowance is Coracle's own: the size of the node's disk.
	DiskAllowance resource.Quantity

	EvictionHard, EvictionSoft, EvictionMinimumReclaim map[Signal]Amount
	EvictionSoftGracePeriod                            map[Signal]time.Duration
	EvictionPressureTransitionPeriod                   time.Duration
	EvictionMaxPodGracePeriod                          int64

	ImageGCHighThresholdPercent, ImageGCLowThresholdPercent int64
	ImageMinimumGCAge, ImageMaximumGCAge                    time.Duration
	ContainerLogMaxSize                                     resource.Quantity
	ContainerLogMaxFiles                                    int64

	ResolvConf               string
	AllowedUnsafeSysctls     []string
	KubeAPIQPS, KubeAPIBurst int64
}

// Machine is a node's size.
type Machine struct {
	MilliCPU, Memory, PIDs int64
}

// Default has upstream's defaults, except that a pod's processes are bounded and the agent's requests are not.
func Default(machine Machine) *Settings {
	const mebibyte = 1 << 20
	memory := Amount{Quantity: resource.MustParse("100Mi")}
	if machine.Memory < 400*mebibyte { // a node this small would be born under pressure
		memory = Amount{Percent: 10}
	}
	return &Settings{
		MaxPods: 110, PodPidsLimit: 4096, DiskAllowance: resource.MustParse("50Gi"),
		EvictionHard: map[Signal]Amount{
			MemoryAvailable: memory, NodeFSAvailable: {Percent: 10}, ImageFSAvailable: {Percent: 15},
			NodeFSInodesFree: {Percent: 5}, ImageFSInodesFree: {Percent: 5},
		},
		EvictionPressureTransitionPeriod: 5 * time.Minute,
		ImageGCHighThresholdPercent:      85, ImageGCLowThresholdPercent: 80, ImageMinimumGCAge: 2 * time.Minute,
		ContainerLogMaxSize: resource.MustParse("10Mi"), ContainerLogMaxFiles: 5,
		KubeAPIBurst: 100,
	}
}

// field is one setting, with its names in a KubeletConfiguration and in kubeletArguments.
type field struct {
	key, argument string
	value         any
}

func (s *Settings) fields() []field {
	return []field{
		{"maxPods", "max-pods", &s.MaxPods},
		{"podsPerCore", "pods-per-core", &s.PodsPerCore},
		{"podPidsLimit", "pod-max-pids", &s.PodPidsLimit},
		{"kubeReserved", "kube-reserved", &s.KubeReserved},
		{"systemReserved", "system-reserved", &s.SystemReserved},
		{"diskAllowance", "disk-allowance", &s.DiskAllowance},
		{"evictionHard", "eviction-hard", &s.EvictionHard},
		{"evictionSoft", "eviction-soft", &s.EvictionSoft},
		{"evictionSoftGracePeriod", "eviction-soft-grace-period", &s.EvictionSoftGracePeriod},
		{"evictionMinimumReclaim", "eviction-minimum-reclaim", &s.EvictionMinimumReclaim},
		{"evictionPressureTransitionPeriod", "eviction-pressure-transition-period", &s.EvictionPressureTransitionPeriod},
		{"evictionMaxPodGracePeriod", "eviction-max-pod-grace-period", &s.EvictionMaxPodGracePeriod},
		{"imageGCHighThresholdPercent", "image-gc-high-threshold", &s.ImageGCHighThresholdPercent},
		{"imageGCLowThresholdPercent", "image-gc-low-threshold", &s.ImageGCLowThresholdPercent},
		{"imageMinimumGCAge", "minimum-image-ttl-duration", &s.ImageMinimumGCAge},
		{"imageMaximumGCAge", "image-maximum-gc-age", &s.ImageMaximumGCAge},
		{"containerLogMaxSize", "container-log-max-size", &s.ContainerLogMaxSize},
		{"containerLogMaxFiles", "container-log-max-files", &s.ContainerLogMaxFiles},
		{"resolvConf", "resolv-conf", &s.ResolvConf},
		{"allowedUnsafeSysctls", "allowed-unsafe-sysctls", &s.AllowedUnsafeSysctls},
		{"kubeAPIQPS", "kube-api-qps", &s.KubeAPIQPS},
		{"kubeAPIBurst", "kube-api-burst", &s.KubeAPIBurst},
	}
}

// Configz is the document that a node serves at /configz.
func (s *Settings) Configz() any {
	config := map[string]any{"apiVersion": kubeletVersion, "kind": kubeletKind}
	for _, f := range s.fields() {
		if value := shown(f.value); value != nil {
			config[f.key] = value
		}
	}
	return map[string]any{"kubeletconfig": config}
}
