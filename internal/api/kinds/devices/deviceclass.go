package devices

import (
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func deviceClasses() kind.Kind {
	return &kind.Of[*resourcev1.DeviceClass]{
		Version:       resourcev1.SchemeGroupVersion,
		Resource:      "deviceclasses",
		ClusterScoped: true,
		Disabled:      []string{"spec.extendedResourceName"},
		Generation:    kind.Spec[*resourcev1.DeviceClass],
		Validate:      validateClass,
		ReturnDeleted: true,
		Columns:       []table.Column{table.Name, table.Age},
		Row:           func(c *resourcev1.DeviceClass) []any { return []any{c.Name, c.CreationTimestamp} },
	}
}
