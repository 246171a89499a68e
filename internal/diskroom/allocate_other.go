//go:build !linux

package diskroom

import "os"

func allocate(*os.File, int64) error { return nil }
