package storage

import (
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/core"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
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
		Validate:             validateAttachment,
		ValidateUpdate:       func(at check.At, a, old *storagev1.VolumeAttachment) { at.Child("spec").Immutable(a.Spec, old.Spec) },
		NeedsResourceVersion: true,
		ReturnDeleted:        true,
		Columns:              []table.Column{table.Name, table.Text("Attacher"), table.Text("PV"), table.Text("Node"), table.Boolean("Attached"), table.Age},
		Row: func(a *storagev1.VolumeAttachment) []any {
			volume := table.Optional(a.Spec.Source.PersistentVolumeName, "")
			return []any{a.Name, a.Spec.Attacher, volume, a.Spec.NodeName, a.Status.Attached, a.CreationTimestamp}
		},
		Status: &kind.Status[*storagev1.VolumeAttachment]{
			Prepare:  kind.KeepMetadata[*storagev1.VolumeAttachment],
			Validate: validateAttachmentStatus,
		},
	}
}

func validateAttachment(at check.At, a *storagev1.VolumeAttachment) {
	at = at.Child("spec")
	podspec.ValidateDriverName(at.Child("attacher"), a.Spec.Attacher)
	at.Child("nodeName").Is(a.Spec.NodeName, check.Subdomain)
	switch at, s := at.Child("source"), a.Spec.Source; {
	case s.InlineVolumeSpec == nil && s.PersistentVolumeName == nil:
		at.Required("must specify exactly one of inlineVolumeSpec and persistentVolumeName")
	case s.InlineVolumeSpec == nil:
		at.Child("persistentVolumeName").Needs(*s.PersistentVolumeName, check.Subdomain)
	case s.PersistentVolumeName == nil:
		core.ValidateInlineVolume(at.Child("inlineVolumeSpec"), s.InlineVolumeSpec)
	default:
		at.Forbidden("must specify exactly one of inlineVolumeSpec and persistentVolumeName")
	}
}

func validateAttachmentStatus(at check.At, a, _ *storagev1.VolumeAttachment) {
	at, size := at.Child("status"), 0
	for key, value := range a.Status.AttachmentMetadata {
		size += len(key) + len(value)
	}
	at.Child("attachmentMetadata").MaxBytes(size, 256<<10)
	at.Child("attachError", "message").MaxBytes(len(ptr.Deref(a.Status.AttachError, storagev1.VolumeError{}).Message), 1024)
	at.Child("detachError", "message").MaxBytes(len(ptr.Deref(a.Status.DetachError, storagev1.VolumeError{}).Message), 1024)
}
