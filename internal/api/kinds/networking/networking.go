// Package networking declares the kinds of the networking.k8s.io API group.
package networking

import (
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{ingressClasses(), ingresses(), ipAddresses(), networkPolicies(), serviceCIDRs()}
}
