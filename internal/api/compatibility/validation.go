package compatibility

func validation() area {
	const newer = "Coracle is built on the libraries of Kubernetes 1.37."
	return area{
		title: "Defaults and validation",
		differences: []difference{
			{"A field that was added after 1.34 is known to `kubectl explain`, and is dropped with a warning where 1.34's strict validation calls it unknown. " +
				"A field that 1.34 has but leaves switched off is dropped with the same warning, where 1.34 drops it silently.", newer},
			{"A CSINode has an empty `status`, and a ResourceSlice with no devices has no `spec.devices`.", newer},
			{"An error in an owner reference names its index, a webhook's missing service `name` and `namespace` are not named the wrong way round, " +
				"and a repeated item in a ResourceClaim is named as a whole.", newer},
			{"Some refusals and warnings are worded differently, such as those of label keys and IP addresses. " +
				"An object quoted in one, or in the behavior annotation of an `autoscaling/v1` autoscaler, has its JSON field names.",
				newer + " Upstream quotes its internal Go types, which Coracle does not have."},
			{"A pod with empty pod-level `resources` gets the QoS class of its containers, not BestEffort.", newer},
			{"A binding whose `roleRef.kind` is unknown gets status 500 even from a member of `system:masters`.",
				"Coracle's administrator is a member and kind's is not, so this is the answer that each sees."},
			{"A VolumeAttributesClass gets no `kubernetes.io/vac-protection` finalizer.", "No volume depends on one."},
			{"Whoever may write a ValidatingAdmissionPolicy or its binding may name parameters that they cannot read.",
				"Upstream's further check of the writer's rights is not implemented."},
			{"Table columns other than Name and Age have no description.", "No standard client shows them."},
		},
	}
}
