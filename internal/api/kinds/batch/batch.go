// Package batch declares the kinds of the batch API group.
package batch

import (
	_ "time/tzdata"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind { return []kind.Kind{cronJobs(), jobs()} }

func disabledInJob(spec string) []string {
	return append(podspec.Disabled(spec+".template.spec"), spec+".scheduling")
}
