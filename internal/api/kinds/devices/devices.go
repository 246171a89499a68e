// Package devices declares the kinds of the resource.k8s.io API group, which allocate devices to pods.
package devices

import (
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{deviceClasses(), claims(), claimTemplates(), resourceSlices()}
}
