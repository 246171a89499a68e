package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
)

// OwnMemoryLimit is the lowest limit on the caller's cgroup and those above it, as far as it can tell.
func OwnMemoryLimit() uint64 {
	dir, err := ownUnified()
	file := "memory.max"
	if !cgroups.IsCgroup2UnifiedMode() {
		dir, err = ownDir("memory")
		file = "memory.limit_in_bytes"
	}
	if err != nil {
		return math.MaxUint64
	}
	return lowestLimit(mountPoint, dir, file)
}

func lowestLimit(top, dir, file string) uint64 {
	lowest := uint64(math.MaxUint64)
	for ; strings.HasPrefix(dir, top); dir = filepath.Dir(dir) {
		text, _ := os.ReadFile(filepath.Join(dir, file)) // the root has none
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			lowest = min(lowest, limit)
		}
	}
	return lowest
}
