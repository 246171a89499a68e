// Package storage declares the kinds of the storage.k8s.io API group.
package storage

import (
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{csiDrivers(), csiNodes(), csiStorageCapacities(), storageClasses(), volumeAttachments(), volumeAttributesClasses()}
}
