// Package core declares the kinds of the core API group.
package core

import (
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{
		configMaps(), endpoints(), events(), limitRanges(), namespaces(), nodes(), persistentVolumeClaims(), persistentVolumes(),
		pods(), podTemplates(), replicationControllers(), resourceQuotas(), secrets(), serviceAccounts(), services(),
	}
}
