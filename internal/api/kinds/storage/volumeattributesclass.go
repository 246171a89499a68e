package storage

import (
	storagev1 "k8s.io/api/storage/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func volumeAttributesClasses() kind.Kind {
	return &kind.Of[*storagev1.VolumeAttributesClass]{
		Version:       storagev1.SchemeGroupVersion,
		Resource:      "volumeattributesclasses",
		ClusterScoped: true,
		ShortNames:    []string{"vac"},
		Validate: func(at check.At, c *storagev1.VolumeAttributesClass) {
			at.Child("driverName").Needs(c.DriverName, provisionerName)
			at.Child("parameters").NotEmpty(len(c.Parameters), "must contain at least one key/value pair")
			validateParameters(at.Child("parameters"), c.Parameters)
		},
		ValidateUpdate: func(at check.At, c, old *storagev1.VolumeAttributesClass) {
			forbidChange(at, "driverName", c.DriverName, old.DriverName)
			forbidChange(at, "parameters", c.Parameters, old.Parameters)
		},
		ReturnDeleted: true,
		Columns:       []table.Column{table.Name, table.Text("DriverName"), table.Age},
		Row: func(c *storagev1.VolumeAttributesClass) []any {
			return []any{c.Name, c.DriverName, c.CreationTimestamp}
		},
	}
}
