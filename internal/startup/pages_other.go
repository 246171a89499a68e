//go:build !linux

package startup

// releaseProgramPages has no way to tell elsewhere which pages are safe to unmap.
func releaseProgramPages() {}
