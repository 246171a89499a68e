package container

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/runtime"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// unlimited lifts a limit, where zero would leave it as it is.
	unlimited = -1
)

func cgroupV2() bool { return cgroups.IsCgroup2UnifiedMode() }

// nodeCgroup is the node's own. Without root it may have few controllers, or be missing altogether.
var nodeCgroup = sync.OnceValues(func() (exists bool, controllers []string) {
	root := cgroup.Root()
	return len(root) > 0, root.Controllers()
})

func hasCgroups() bool {
	exists, _ := nodeCgroup()
	return exists
}

func hasController(name string) bool {
	_, controllers := nodeCgroup()
	return slices.Contains(controllers, name)
}

// Unenforced lists the resources whose limits have no effect on this node.
func (*Runtime) Unenforced() []v1.ResourceName {
	return slices.DeleteFunc([]v1.ResourceName{cgroup.CPU, cgroup.Memory}, func(name v1.ResourceName) bool { return hasController(string(name)) })
}

// enforceable leaves out what the node has no controller for.
func enforceable(r *cgroups.Resources) *cgroups.Resources {
	if !hasController(cgroup.CPU) {
		r.CpuShares, r.CpuPeriod, r.CpuQuota = 0, 0, 0
	}
	if !hasController(cgroup.Memory) {
		r.Memory, r.MemorySwap, r.MemoryCheckBeforeUpdate, r.Unified = 0, 0, false, nil
	}
	if !hasController(cgroup.PIDs) {
		r.PidsLimit = nil
	}
	return r
}

// hierarchies holds the top of each cgroup hierarchy. On v1, finding them costs more than making a cgroup in each.
var hierarchies = sync.OnceValues(func() (cgroup.Group, error) {
	top, err := manager.New(&cgroups.Cgroup{Path: "/", Resources: &cgroups.Resources{SkipDevices: true}})
	if err != nil {
		return nil, err
	}
	return top.GetPaths(), nil
})

func openCgroup(path string) (cgroups.Manager, error) {
	top, err := hierarchies()
	if err != nil {
		return nil, err
	}
	return manager.NewWithPaths(&cgroups.Cgroup{Path: path, Resources: &cgroups.Resources{SkipDevices: true}}, top.Child(path))
}

func makeCgroup(path string, resources *cgroups.Resources) error {
	if !hasCgroups() {
		return nil
	}
	group, err := openCgroup(path)
	if err == nil {
		err = group.Apply(-1)
	}
	if err != nil {
		return fmt.Errorf("make cgroup %s: %w", path, err)
	}
	return setCgroup(path, resources)
}

func setCgroup(path string, resources *cgroups.Resources) error {
	if !hasCgroups() {
		return nil
	}
	resources = enforceable(resources)
	group, err := openCgroup(path)
	if err != nil {
		return err
	}
	resources.SkipDevices, resources.CpuWeight = true, cgroups.ConvertCPUSharesToCgroupV2Value(resources.CpuShares)
	err = group.Set(resources)
	// v1 refuses a CPU quota above an ancestor's, such as the node's. That one then does the limiting.
	if errors.Is(err, unix.EINVAL) && resources.CpuQuota > 0 && !cgroupV2() {
		resources.CpuQuota = unlimited
		err = group.Set(resources)
	}
	if err != nil {
		return fmt.Errorf("set the limits of cgroup %s: %w", path, err)
	}
	return nil
}

func removeCgroup(path string) error {
	if !hasCgroups() {
		return nil
	}
	group, err := openCgroup(path)
	if err != nil {
		return err
	}
	return group.Destroy()
}

// removeStrayCgroups removes the cgroups of pods that have no sandbox. An agent leaves one
// if it dies while it makes a pod's first sandbox, or removes the last.
func (r *Runtime) removeStrayCgroups() error {
	if !hasCgroups() {
		return nil
	}
	top, err := hierarchies()
	for _, class := range []v1.PodQOSClass{v1.PodQOSGuaranteed, v1.PodQOSBurstable, v1.PodQOSBestEffort} {
		parent, prefix := path.Split(runtime.PodCgroup(class, ""))
		for _, dir := range top.Child(parent) {
			entries, _ := os.ReadDir(dir) // on v1, a hierarchy may have none of ours
			for _, entry := range entries {
				if uid, ofPod := strings.CutPrefix(entry.Name(), prefix); ofPod && entry.IsDir() {
					err = errors.Join(err, r.removeUnusedCgroup(uid, runtime.PodCgroup(class, uid)))
				}
			}
		}
	}
	return err
}

// limitsOf allows no swap beside a memory limit, which is upstream's default.
func limitsOf(r *cri.LinuxContainerResources) *cgroups.Resources {
	limits := &cgroups.Resources{
		CpuShares: uint64(max(r.GetCpuShares(), runtime.MinCPUShares)),
		CpuPeriod: uint64(r.GetCpuPeriod()), CpuQuota: cmp.Or(r.GetCpuQuota(), unlimited),
		Memory: cmp.Or(r.GetMemoryLimitInBytes(), unlimited), MemoryCheckBeforeUpdate: true,
	}
	if cgroupV2() || cgroups.PathExists(path.Join(cgroupRoot, "memory", "memory.memsw.limit_in_bytes")) {
		limits.MemorySwap = limits.Memory
	}
	return limits
}

func makeClassCgroups() error {
	return errors.Join(
		makeCgroup(runtime.BurstableCgroup, new(cgroups.Resources)),
		makeCgroup(runtime.BestEffortCgroup, &cgroups.Resources{CpuShares: runtime.MinCPUShares}),
	)
}

func limitAllPods(limits runtime.Limits) error {
	resources := limitsOf(&cri.LinuxContainerResources{CpuShares: runtime.CPUShares(limits.MilliCPU), MemoryLimitInBytes: limits.Memory})
	resources.PidsLimit = new(cmp.Or(limits.PIDs, unlimited))
	if limits.MilliCPU == 0 {
		resources.CpuShares = 0
	}
	return setCgroup(runtime.PodsCgroup, resources)
}

func makePodCgroup(path string, r *cri.LinuxContainerResources, pids int64) error {
	limits := limitsOf(r)
	limits.PidsLimit = new(cmp.Or(pids, unlimited))
	return makeCgroup(path, limits)
}

func makeContainerCgroup(path string, r *cri.LinuxContainerResources) error {
	limits := limitsOf(r)
	if cgroupV2() { // as upstream, running out of memory ends the whole container
		limits.Unified = map[string]string{"memory.oom.group": "1"}
	}
	return makeCgroup(path, limits)
}

func resizeCgroup(path string, r *cri.LinuxContainerResources) error {
	return setCgroup(path, limitsOf(r))
}

func (r *Runtime) weighAfterChangeTo(s *sandbox) error {
	if !burstable(s) {
		return nil
	}
	return r.weighBurstable()
}

func burstable(s *sandbox) bool { return path.Dir(s.Own.cgroup()) == runtime.BurstableCgroup }

// weighBurstable gives the burstable class the CPU weight that its pods have requested together.
func (r *Runtime) weighBurstable() error {
	r.weighing.Lock()
	defer r.weighing.Unlock()
	var shares int64
	for _, s := range r.ReadySandboxes(nil) {
		if burstable(s) {
			shares += s.Own.config().Linux.Resources.GetCpuShares()
		}
	}
	return setCgroup(runtime.BurstableCgroup, &cgroups.Resources{CpuShares: uint64(min(max(shares, runtime.MinCPUShares), runtime.MaxCPUShares))})
}
