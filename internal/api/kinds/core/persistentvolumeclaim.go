package core

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func persistentVolumeClaims() kind.Kind {
	return &kind.Of[*corev1.PersistentVolumeClaim]{
		Version:       corev1.SchemeGroupVersion,
		Resource:      "persistentvolumeclaims",
		ShortNames:    []string{"pvc"},
		Default:       podspec.DefaultClaim,
		Disabled:      []string{"status.healthStatus"},
		PrepareCreate: func(_ context.Context, c *corev1.PersistentVolumeClaim) { reconcileDataSources(&c.Spec) },
		PrepareUpdate: func(c, _ *corev1.PersistentVolumeClaim) { reconcileDataSources(&c.Spec) },
		Validate: func(at check.At, c *corev1.PersistentVolumeClaim) {
			podspec.ValidateClaimSpec(at.Child("spec"), &c.Spec)
		},
		ValidateUpdate: validateClaimUpdate,
		Warnings:       claimWarnings,
		ReturnDeleted:  true,
		Columns: []table.Column{
			table.Name, table.Text("Status"), table.Text("Volume"), table.Text("Capacity"), table.Text("Access Modes"),
			table.Text("StorageClass"), table.Text("VolumeAttributesClass"), table.Age, table.Wide("VolumeMode"),
		},
		Row: claimRow,
		Status: &kind.Status[*corev1.PersistentVolumeClaim]{
			Validate: validateClaimStatus,
		},
	}
}

// reconcileDataSources keeps dataSource and its successor dataSourceRef equal. As upstream does,
// it drops a source in another namespace, and a dataSource alone that is neither a claim nor a snapshot.
func reconcileDataSources(spec *corev1.PersistentVolumeClaimSpec) {
	if ref := spec.DataSourceRef; ref != nil && ptr.Deref(ref.Namespace, "") != "" {
		spec.DataSourceRef = nil
	}
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case source == nil && ref != nil:
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	case source != nil && ref == nil:
		switch ptr.Deref(source.APIGroup, "") + "/" + source.Kind {
		case "/PersistentVolumeClaim", "snapshot.storage.k8s.io/VolumeSnapshot":
			spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
		default:
			spec.DataSource = nil
		}
	}
}

func claimRow(c *corev1.PersistentVolumeClaim) []any {
	capacity, modes := "", ""
	if c.Spec.VolumeName != "" {
		capacity, modes = c.Status.Capacity.Storage().String(), accessModes(c.Status.AccessModes)
	}
	return []any{
		c.Name, phaseOrTerminating(c, string(c.Status.Phase)), c.Spec.VolumeName, capacity, modes,
		storageClass(c, ptr.Deref(c.Spec.StorageClassName, "")), table.Optional(c.Spec.VolumeAttributesClassName, table.Unset),
		c.CreationTimestamp, table.Optional(c.Spec.VolumeMode, table.Unset),
	}
}
