package container

import (
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/runtime"
)

func (r *Runtime) nodeUsage(read usageReader) (runtime.Usage, error) {
	if !r.wholeMachine {
		return read("/")
	}
	usage, err := readMachineUsage()
	if err != nil {
		return usage, fmt.Errorf("read the machine's statistics: %w", err)
	}
	return usage, nil
}

// readMachineUsage counts as memoryUsage does, for all that runs on the machine.
func readMachineUsage() (runtime.Usage, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return runtime.Usage{}, err
	}
	var system unix.Sysinfo_t
	stat, statErr := proc.Stat()
	memory, memoryErr := proc.Meminfo()
	if err := errors.Join(statErr, memoryErr, unix.Sysinfo(&system)); err != nil {
		return runtime.Usage{}, err
	}
	now, cpu := time.Now().UnixNano(), stat.CPUTotal
	busy := cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
	total := ptr.Deref(memory.MemTotalBytes, 0)
	used := total - ptr.Deref(memory.MemFreeBytes, 0)
	workingSet := used - min(used, ptr.Deref(memory.InactiveFileBytes, 0))
	return runtime.Usage{
		CPU: &cri.CpuUsage{Timestamp: now, UsageCoreNanoSeconds: count(uint64(busy * float64(time.Second)))},
		Memory: &cri.MemoryUsage{
			Timestamp: now, UsageBytes: count(used), WorkingSetBytes: count(workingSet), AvailableBytes: count(total - workingSet),
			RssBytes: count(ptr.Deref(memory.AnonPagesBytes, 0)),
		},
		Tasks: uint64(system.Procs),
	}, nil
}
