//go:build !linux

package pacing

// hugePages are Linux's.
type hugePages struct{}

func (*hugePages) extend() {}
func (*hugePages) stop()   {}
