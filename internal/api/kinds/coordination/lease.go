// Package coordination declares the kinds of the coordination.k8s.io API group.
package coordination

import (
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{&kind.Of[*coordinationv1.Lease]{
		Version:  coordinationv1.SchemeGroupVersion,
		Resource: "leases",
		Disabled: []string{"spec.strategy", "spec.preferredHolder"},
		Validate: func(at check.At, l *coordinationv1.Lease) {
			check.AtLeast(at.Child("spec", "leaseDurationSeconds"), l.Spec.LeaseDurationSeconds, 1, "must be greater than 0")
			check.NonNegative(at.Child("spec", "leaseTransitions"), l.Spec.LeaseTransitions)
		},
		CreateOnUpdate:       true,
		NeedsResourceVersion: true,
		Columns:              []table.Column{table.Name, table.Text("Holder"), table.Age},
		Row: func(l *coordinationv1.Lease) []any {
			return []any{l.Name, table.Optional(l.Spec.HolderIdentity, ""), l.CreationTimestamp}
		},
	}}
}
