//go:build !linux

package pacing

// hugePages are Linux's.
type hugePages struct{}

func (*hugePages) extend() {}
func (*hugePages) stop()   {}

// spareMemory is unknown, so every cluster is paced as a small one.
func spareMemory() uint64 { return 0 }
