package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func csiNodes() kind.Kind {
	return &kind.Of[*storagev1.CSINode]{
		Version:              storagev1.SchemeGroupVersion,
		Resource:             "csinodes",
		ClusterScoped:        true,
		Disabled:             []string{"status"},
		NeedsResourceVersion: true,
		ReturnDeleted:        true,
		Columns:              []table.Column{table.Name, table.Integer("Drivers"), table.Age},
		Row:                  func(n *storagev1.CSINode) []any { return []any{n.Name, len(n.Spec.Drivers), n.CreationTimestamp} },
	}
}
