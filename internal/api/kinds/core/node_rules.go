package core

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func validateNode(at check.At, n *corev1.Node) {
	if text := n.Annotations[corev1.TaintsAnnotationKey]; text != "" {
		var taints []corev1.Taint
		if err := json.Unmarshal([]byte(text), &taints); err != nil {
			at.Child("metadata", "annotations").Invalid(corev1.TaintsAnnotationKey, err.Error())
		}
		validateTaints(at.Child("metadata", "annotations", corev1.TaintsAnnotationKey), taints)
	}
	validateTaints(at.Child("metadata", "taints"), n.Spec.Taints) // upstream's path, though they are in the spec
	validateNodeResources(at, n)
	at = at.Child("spec", "podCIDRs")
	for i, cidr := range n.Spec.PodCIDRs {
		at.Index(i).CIDR(cidr)
	}
	if dual, _ := netutils.IsDualStackCIDRStrings(n.Spec.PodCIDRs); len(n.Spec.PodCIDRs) > 2 || len(n.Spec.PodCIDRs) == 2 && !dual {
		at.Invalid(n.Spec.PodCIDRs, "may specify no more than one CIDR for each IP family")
	}
}

func validateTaints(at check.At, taints []corev1.Taint) {
	seen := check.Seen[[2]string]{}
	for i, taint := range taints {
		at := at.Index(i)
		at.Child("key").Is(taint.Key, check.Qualified)
		at.Child("value").Is(taint.Value, check.LabelValue)
		podspec.ValidateTaintEffect(at.Child("effect"), taint.Effect)
		if seen.Again([2]string{taint.Key, string(taint.Effect)}) {
			again := field.Duplicate(at.Path, taint)
			again.Detail = "taints must be unique by key and effect pair"
			at.Add(field.ErrorList{again})
		}
	}
}

func validateNodeResources(at check.At, n *corev1.Node) {
	for _, name := range check.Sorted(n.Status.Capacity) {
		podspec.ValidateAmount(at.Child("status", "capacity", string(name)), name, n.Status.Capacity[name])
	}
	for _, name := range check.Sorted(n.Status.Allocatable) {
		podspec.ValidateAmount(at.Child("status", "allocatable", string(name)), name, n.Status.Allocatable[name])
	}
}

func validateNodeUpdate(at check.At, n, old *corev1.Node) {
	at = at.Child("spec")
	if len(old.Spec.PodCIDRs) > 0 {
		at.Child("podCIDRs").Frozen(n.Spec.PodCIDRs, old.Spec.PodCIDRs, `node updates may not change podCIDR except from "" to valid`)
	}
	if old.Spec.ProviderID != "" {
		at.Child("providerID").Frozen(n.Spec.ProviderID, old.Spec.ProviderID, `node updates may not change providerID except from "" to valid`)
	}
	at.Child("externalID").Frozen(check.Field(&n.Spec, "externalID"), check.Field(&old.Spec, "externalID"), "may not be updated")
}

func validateNodeStatus(at check.At, n, _ *corev1.Node) {
	validateNodeResources(at, n)
	addresses := check.Seen[corev1.NodeAddress]{}
	for i, address := range n.Status.Addresses {
		addresses.Unique(at.Child("status", "addresses").Index(i), address)
	}
}

func nodeWarnings(n *corev1.Node) []string {
	warnings := check.Complaints(check.If(check.Field(&n.Spec, "externalID") != "", "spec.externalID: this field is deprecated, and is unused by Kubernetes"))
	for i, cidr := range n.Spec.PodCIDRs {
		warnings = append(warnings, validation.GetWarningsForCIDR(field.NewPath("spec", "podCIDRs").Index(i), cidr)...)
	}
	return warnings
}
