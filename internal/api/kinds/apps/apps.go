// Package apps declares the kinds of the apps API group.
package apps

import (
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{controllerRevisions(), daemonSets(), deployments(), replicaSets(), statefulSets()}
}

const defaultRevisionHistory = 10
