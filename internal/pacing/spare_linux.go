package pacing

import (
	"github.com/prometheus/procfs"

	"github.com/coracle/coracle/internal/linux/cgroup"
)

// spareMemory is what the machine and this process's cgroup can give now, or zero if that is unknown.
func spareMemory() uint64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	memory, err := proc.Meminfo()
	if err != nil || memory.MemAvailableBytes == nil {
		return 0
	}
	return min(*memory.MemAvailableBytes, cgroup.OwnMemoryLimit())
}
