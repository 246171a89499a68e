// Package rbac declares the kinds of the rbac.authorization.k8s.io API group.
package rbac

import (
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{clusterRoleBindings(), clusterRoles(), roleBindings(), roles()}
}
