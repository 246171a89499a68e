package storage

import (
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func csiNodes() kind.Kind {
	return &kind.Of[*storagev1.CSINode]{
		Version:              storagev1.SchemeGroupVersion,
		Resource:             "csinodes",
		ClusterScoped:        true,
		Disabled:             []string{"status"},
		Validate:             validateCSINode,
		ValidateUpdate:       validateCSINodeUpdate,
		NeedsResourceVersion: true,
		ReturnDeleted:        true,
		Columns:              []table.Column{table.Name, table.Integer("Drivers"), table.Age},
		Row:                  func(n *storagev1.CSINode) []any { return []any{n.Name, len(n.Spec.Drivers), n.CreationTimestamp} },
	}
}

func validateCSINode(at check.At, n *storagev1.CSINode) {
	names := check.Seen[string]{}
	for i, d := range n.Spec.Drivers {
		at := at.Child("spec", "drivers").Index(i)
		podspec.ValidateDriverName(at.Child("name"), d.Name)
		names.Unique(at.Child("name"), d.Name)
		if at.Child("nodeID").Present(d.NodeID) && len(d.NodeID) > 256 {
			at.Child("nodeID").Invalid(d.NodeID, "must be 256 characters or less")
		}
		if d.Allocatable != nil {
			check.NonNegative(at.Child("allocatable", "count"), d.Allocatable.Count)
		}
		keys := check.Seen[string]{}
		for _, key := range d.TopologyKeys {
			at.Needs(key, check.Qualified)
			keys.Unique(at, key)
		}
	}
}

func validateCSINodeUpdate(at check.At, n, old *storagev1.CSINode) {
	for _, d := range n.Spec.Drivers {
		if i := slices.IndexFunc(old.Spec.Drivers, func(was storagev1.CSINodeDriver) bool { return was.Name == d.Name }); i >= 0 {
			at.Child("spec", "drivers").Immutable(d, old.Spec.Drivers[i])
		}
	}
}
