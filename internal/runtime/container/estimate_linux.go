package container

import (
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/linux/mountns"
	"github.com/coracle/coracle/internal/runtime"
)

// estimator stands in for cgroup statistics, by adding up what /proc says of
// each container's processes. It cannot see cached files or the kernel's memory.
type estimator struct {
	mu sync.Mutex
	// cpu keeps each cgroup's count from going back when a process leaves with its time.
	cpu map[string]cpuCount
}

type cpuCount struct{ seen, total time.Duration }

// tally is what some processes use.
type tally struct {
	cpu           time.Duration
	memory, tasks uint64
}

func (t *tally) add(other tally) {
	t.cpu, t.memory, t.tasks = t.cpu+other.cpu, t.memory+other.memory, t.tasks+other.tasks
}

// estimate takes one look at the node, and returns a way to ask about any of the cgroups that it would have.
func (r *Runtime) estimate() (usageReader, error) {
	members, err := mountns.Census()
	if err != nil {
		return nil, err
	}
	byNamespace, tallies := map[mountns.ID]tally{}, map[string]tally{}
	charge := func(use tally, paths ...string) {
		for _, path := range paths {
			sum := tallies[path]
			sum.add(use)
			tallies[path] = sum
		}
	}
	for id, pids := range members {
		byNamespace[id] = tallyOf(pids)
		charge(byNamespace[id], "/")
	}
	for _, s := range r.ReadySandboxes(nil) {
		for _, c := range r.ContainersOf(s) {
			if c.Running() {
				charge(byNamespace[mountns.Of(int(c.Own.pid.Load()))], c.Own.cgroup, s.Own.cgroup(), runtime.PodsCgroup)
			}
		}
	}
	cpu, now := r.estimator.advance(tallies), time.Now().UnixNano()
	return func(path string) (runtime.Usage, error) {
		memory := count(tallies[path].memory)
		return runtime.Usage{
			CPU:    &cri.CpuUsage{Timestamp: now, UsageCoreNanoSeconds: count(uint64(cpu[path].total))},
			Memory: &cri.MemoryUsage{Timestamp: now, UsageBytes: memory, WorkingSetBytes: memory, RssBytes: memory},
			Tasks:  tallies[path].tasks,
		}, nil
	}, nil
}

func (e *estimator) advance(tallies map[string]tally) map[string]cpuCount {
	e.mu.Lock()
	defer e.mu.Unlock()
	counts := make(map[string]cpuCount, len(tallies))
	for path, now := range tallies {
		before := e.cpu[path]
		counts[path] = cpuCount{seen: now.cpu, total: before.total + max(now.cpu-before.seen, 0)}
	}
	e.cpu = counts
	return counts
}

// tallyOf leaves out a process that ends meanwhile.
func tallyOf(pids []int) (sum tally) {
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go runs on
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		stat, statErr := process.Stat()
		pages, pagesErr := process.Statm()
		if statErr == nil && pagesErr == nil {
			sum.add(tally{
				cpu:    tick * time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime),
				memory: (pages.Resident - min(pages.Shared, pages.Resident)) * uint64(os.Getpagesize()),
				tasks:  uint64(stat.NumThreads),
			})
		}
	}
	return sum
}
