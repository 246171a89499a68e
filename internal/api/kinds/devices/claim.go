package devices

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func claims() kind.Kind {
	return &kind.Of[*resourcev1.ResourceClaim]{
		Version:  resourcev1.SchemeGroupVersion,
		Resource: "resourceclaims",
		Default:  func(c *resourcev1.ResourceClaim) { defaultClaimSpec(&c.Spec) },
		Disabled: slices.Concat(disabledInClaim("spec"), []string{"status.devices.shareID", "status.allocation.allocationTimestamp"},
			kind.Under("status.allocation.devices.results",
				"tolerations", "bindingConditions", "bindingFailureConditions", "shareID", "consumedCapacity", "skipNodeOperations")),
		Validate:       func(at check.At, c *resourcev1.ResourceClaim) { validateClaimSpec(at.Child("spec"), &c.Spec) },
		ValidateUpdate: func(at check.At, c, old *resourcev1.ResourceClaim) { at.Child("spec").Immutable(c.Spec, old.Spec) },
		ReturnDeleted:  true,
		Columns:        []table.Column{table.Name, table.Text("State"), table.Age},
		Row:            func(c *resourcev1.ResourceClaim) []any { return []any{c.Name, claimState(c), c.CreationTimestamp} },
		Status: &kind.Status[*resourcev1.ResourceClaim]{
			Prepare:  kind.KeepMetadata[*resourcev1.ResourceClaim],
			Validate: validateClaimStatus,
		},
	}
}

func claimTemplates() kind.Kind {
	return &kind.Of[*resourcev1.ResourceClaimTemplate]{
		Version:  resourcev1.SchemeGroupVersion,
		Resource: "resourceclaimtemplates",
		Default:  func(t *resourcev1.ResourceClaimTemplate) { defaultClaimSpec(&t.Spec.Spec) },
		Disabled: disabledInClaim("spec.spec"),
		Validate: validateClaimTemplate,
		ValidateUpdate: func(at check.At, t, old *resourcev1.ResourceClaimTemplate) {
			at.Child("spec").Immutable(t.Spec, old.Spec)
		},
		ReturnDeleted: true,
		Columns:       []table.Column{table.Name, table.Age},
		Row:           func(t *resourcev1.ResourceClaimTemplate) []any { return []any{t.Name, t.CreationTimestamp} },
	}
}

func disabledInClaim(spec string) []string {
	inRequest := []string{"tolerations", "capacity", "derivedAttributes"}
	return kind.Under(spec+".devices", slices.Concat([]string{"constraints.distinctAttribute"},
		kind.Under("requests.exactly", inRequest...), kind.Under("requests.firstAvailable", inRequest...))...)
}

func defaultClaimSpec(spec *resourcev1.ResourceClaimSpec) {
	defaultCount := func(mode *resourcev1.DeviceAllocationMode, count *int64) {
		kind.Fill(mode, resourcev1.DeviceAllocationModeExactCount)
		if *mode == resourcev1.DeviceAllocationModeExactCount {
			kind.Fill(count, 1)
		}
	}
	for _, r := range spec.Devices.Requests {
		if r.Exactly != nil {
			defaultCount(&r.Exactly.AllocationMode, &r.Exactly.Count)
		}
		for i := range r.FirstAvailable {
			defaultCount(&r.FirstAvailable[i].AllocationMode, &r.FirstAvailable[i].Count)
		}
	}
}

func claimState(c *resourcev1.ResourceClaim) string {
	var states []string
	if c.DeletionTimestamp != nil {
		states = append(states, "deleted")
	}
	if c.Status.Allocation != nil {
		states = append(states, "allocated")
	}
	if len(c.Status.ReservedFor) > 0 {
		states = append(states, "reserved")
	}
	return table.Join(states, "pending")
}
