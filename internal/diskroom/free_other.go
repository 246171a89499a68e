//go:build !linux && !darwin

package diskroom

import "math"

// Free is vast here, so a full disk shows only when a write fails.
func Free(string) int64 { return math.MaxInt64 }
