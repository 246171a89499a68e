//go:build !linux

package rootless

import "os"

// RemoveAll has no containers' files to deal with here.
func RemoveAll(path string) error { return os.RemoveAll(path) }
