package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/core"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func volumeAttachments() kind.Kind {
	return &kind.Of[*storagev1.VolumeAttachment]{
		Version:       storagev1.SchemeGroupVersion,
		Resource:      "volumeattachments",
		ClusterScoped: true,
		Default: func(a *storagev1.VolumeAttachment) {
			if inline := a.Spec.Source.InlineVolumeSpec; inline != nil {
				core.DefaultVolumeSpec(inline)
			}
		},
		Disabled:             []string{"status.attachError.errorCode", "status.detachError.errorCode"},
		ValidateUpdate:       func(at check.At, a, old *storagev1.VolumeAttachment) { at.Child("spec").Immutable(a.Spec, old.Spec) },
		NeedsResourceVersion: true,
		ReturnDeleted:        true,
		Columns:              []table.Column{table.Name, table.Text("Attacher"), table.Text("PV"), table.Text("Node"), table.Boolean("Attached"), table.Age},
		Row: func(a *storagev1.VolumeAttachment) []any {
			volume := table.Optional(a.Spec.Source.PersistentVolumeName, "")
			return []any{a.Name, a.Spec.Attacher, volume, a.Spec.NodeName, a.Status.Attached, a.CreationTimestamp}
		},
		Status: &kind.Status[*storagev1.VolumeAttachment]{
			Prepare: kind.KeepMetadata[*storagev1.VolumeAttachment],
		},
	}
}
