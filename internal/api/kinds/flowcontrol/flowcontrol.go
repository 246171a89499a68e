// Package flowcontrol declares the kinds of the flowcontrol.apiserver.k8s.io API group.
package flowcontrol

import (
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind { return []kind.Kind{flowSchemas(), priorityLevels()} }
