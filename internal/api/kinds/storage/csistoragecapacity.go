package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

func csiStorageCapacities() kind.Kind {
	return &kind.Of[*storagev1.CSIStorageCapacity]{
		Version:  storagev1.SchemeGroupVersion,
		Resource: "csistoragecapacities",
		Validate: func(at check.At, c *storagev1.CSIStorageCapacity) {
			at.Child("nodeTopology").Selector(c.NodeTopology)
			at.Child("storageClassName").Is(c.StorageClassName, check.Subdomain)
			if c.Capacity != nil {
				at.Child("capacity").NonNegativeQuantity(*c.Capacity)
			}
		},
		ValidateUpdate: func(at check.At, c, old *storagev1.CSIStorageCapacity) {
			at.Child("nodeTopology").Immutable(c.NodeTopology, old.NodeTopology)
			at.Child("storageClassName").Immutable(c.StorageClassName, old.StorageClassName)
		},
		NeedsResourceVersion: true,
	}
}
