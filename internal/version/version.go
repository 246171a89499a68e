// Package version says which build of Coracle this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// Coracle is the module's version, which Go takes from the tag or commit that was built.
func Coracle() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return "(devel)"
}

// Kubernetes is the release whose behaviour Coracle matches, as the API server and the nodes report it.
const Kubernetes = "v1.34.0+coracle"
