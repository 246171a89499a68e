package storage

import (
	"context"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func csiDrivers() kind.Kind {
	return &kind.Of[*storagev1.CSIDriver]{
		Version:       storagev1.SchemeGroupVersion,
		Resource:      "csidrivers",
		ClusterScoped: true,
		Default:       defaultDriver,
		Disabled:      kind.Under("spec", "nodeAllocatableUpdatePeriodSeconds", "serviceAccountTokenInSecrets", "preventPodSchedulingIfMissing"),
		PrepareCreate: func(_ context.Context, d *storagev1.CSIDriver) { d.Generation = 0 }, // alone among kinds, it counts from zero
		Generation:    kind.Spec[*storagev1.CSIDriver],
		Validate:      validateDriver,
		ValidateUpdate: func(at check.At, d, old *storagev1.CSIDriver) {
			at.Child("spec", "attachedRequired").Immutable(d.Spec.AttachRequired, old.Spec.AttachRequired)
			at.Child("spec", "volumeLifecycleModes").Immutable(d.Spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
		},
		NeedsResourceVersion: true,
		ReturnDeleted:        true,
		Columns: []table.Column{
			table.Name, table.Boolean("AttachRequired"), table.Boolean("PodInfoOnMount"), table.Boolean("StorageCapacity"),
			table.Text("TokenRequests"), table.Boolean("RequiresRepublish"), table.Text("Modes"), table.Age,
		},
		Row: func(d *storagev1.CSIDriver) []any {
			s, audiences := &d.Spec, table.Unset
			if len(s.TokenRequests) > 0 {
				audiences = strings.Join(table.Each(s.TokenRequests, func(r storagev1.TokenRequest) string { return r.Audience }), ",")
			}
			return []any{
				d.Name, *s.AttachRequired, *s.PodInfoOnMount, *s.StorageCapacity, audiences, *s.RequiresRepublish,
				table.Join(s.VolumeLifecycleModes, table.None), d.CreationTimestamp,
			}
		},
	}
}

func defaultDriver(d *storagev1.CSIDriver) {
	s := &d.Spec
	kind.FillPointer(&s.AttachRequired, true)
	kind.FillPointer(&s.PodInfoOnMount, false)
	kind.FillPointer(&s.StorageCapacity, false)
	kind.FillPointer(&s.RequiresRepublish, false)
	kind.FillPointer(&s.SELinuxMount, false)
	kind.FillPointer(&s.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	if len(s.VolumeLifecycleModes) == 0 {
		s.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
	}
}

func validateDriver(at check.At, d *storagev1.CSIDriver) {
	at = at.Child("spec")
	check.OneOf(at.Child("fsGroupPolicy"), *d.Spec.FSGroupPolicy,
		storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	audiences := check.Seen[string]{}
	for i, token := range d.Spec.TokenRequests {
		at := at.Child("tokenRequests").Index(i)
		if audiences.Again(token.Audience) {
			at.Child("audience").Duplicate(token.Audience)
		} else {
			at.Child("expirationSeconds").TokenLifetime(token.ExpirationSeconds)
		}
	}
	for _, mode := range d.Spec.VolumeLifecycleModes {
		check.OneOf(at.Child("volumeLifecycleModes"), mode, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	}
}
