package devices

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func resourceSlices() kind.Kind {
	return &kind.Of[*resourcev1.ResourceSlice]{
		Version:       resourcev1.SchemeGroupVersion,
		Resource:      "resourceslices",
		ClusterScoped: true,
		Disabled: slices.Concat(
			kind.Under("spec", "perDeviceNodeSelection", "sharedCounters", "partitionTypeAttribute", "skipNodeOperations"),
			kind.Under("spec.devices", "consumesCounters", "nodeName", "nodeSelector", "allNodes", "taints", "bindsToNode",
				"bindingConditions", "bindingFailureConditions", "allowMultipleAllocations", "nodeAllocatableResources")),
		Generation:     kind.Spec[*resourcev1.ResourceSlice],
		Validate:       validateSlice,
		ValidateUpdate: validateSliceUpdate,
		ReturnDeleted:  true,
		Columns:        []table.Column{table.Name, table.Text("Node"), table.Text("Driver"), table.Text("Pool"), table.Age},
		Row: func(s *resourcev1.ResourceSlice) []any {
			return []any{s.Name, ptr.Deref(s.Spec.NodeName, ""), s.Spec.Driver, s.Spec.Pool.Name, s.CreationTimestamp}
		},
		Fields: map[string]func(*resourcev1.ResourceSlice) string{
			"spec.nodeName": func(s *resourcev1.ResourceSlice) string { return ptr.Deref(s.Spec.NodeName, "") },
			"spec.driver":   func(s *resourcev1.ResourceSlice) string { return s.Spec.Driver },
		},
	}
}
