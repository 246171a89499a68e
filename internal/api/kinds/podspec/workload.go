package podspec

import (
	"github.com/coracle/coracle/internal/api/kinds/check"
)

// ValidateCounts checks the replica counts in a workload's status. subsets are its further counts that cannot exceed the total.
func ValidateCounts(at check.At, observedGeneration int64, total, ready, available int32, subsets map[string]int32) {
	check.NonNegative(at.Child("observedGeneration"), &observedGeneration)
	check.NonNegative(at.Child("replicas"), &total)
	subsets["readyReplicas"], subsets["availableReplicas"] = ready, available
	at.Counts(subsets)
	for _, name := range check.Sorted(subsets) {
		if subsets[name] > total {
			at.Child(name).Invalid(subsets[name], "cannot be greater than status.replicas")
		}
	}
	if available > ready {
		at.Child("availableReplicas").Invalid(available, "cannot be greater than readyReplicas")
	}
}
