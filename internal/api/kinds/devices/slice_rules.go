package devices

import (
	"strings"

	"github.com/blang/semver/v4"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func validateSlice(at check.At, s *resourcev1.ResourceSlice) {
	at, spec := at.Child("spec"), &s.Spec
	podspec.ValidateDriverName(at.Child("driver"), spec.Driver)
	validatePoolName(at.Child("pool", "name"), spec.Pool.Name)
	check.AtLeast(at.Child("pool", "resourceSliceCount"), &spec.Pool.ResourceSliceCount, 1, "must be greater than zero")
	check.AtLeast(at.Child("pool", "generation"), &spec.Pool.Generation, 0, "must be greater than or equal to zero")
	validateReach(at, spec)
	at.Child("devices").MaxItems(len(spec.Devices), resourcev1.ResourceSliceMaxDevices)
	names := check.Seen[string]{}
	for i, device := range spec.Devices {
		validateDevice(at.Child("devices").Index(i), device)
		names.Unique(at.Child("devices").Index(i).Child("name"), device.Name)
	}
}

// validateReach checks the fields that say which nodes can use a slice's devices.
func validateReach(at check.At, spec *resourcev1.ResourceSliceSpec) {
	const oneOf = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"
	name := ptr.Deref(spec.NodeName, "")
	if spec.NodeName != nil && name == "" {
		at.Child("nodeName").Invalid(name, "must be either unset or set to a non-empty string")
	}
	at.Child("nodeName").May(name, check.Subdomain)
	validateNodeSelector(at, spec.NodeSelector)
	if s := spec.NodeSelector; s != nil && len(s.NodeSelectorTerms) != 1 {
		at.Child("nodeSelector", "nodeSelectorTerms").Invalid(s.NodeSelectorTerms, "must have exactly one node selector term")
	}
	if !ptr.Deref(spec.AllNodes, true) {
		at.Child("allNodes").Invalid(false, "must be either unset or set to true")
	}
	switch check.Count(name != "", spec.NodeSelector != nil, ptr.Deref(spec.AllNodes, false)) {
	case 0:
		at.Required(oneOf)
	case 2, 3:
		at.Invalid(nil, oneOf+", but multiple fields are set")
	}
}

func validateDevice(at check.At, d resourcev1.Device) {
	at.Child("name").Is(d.Name, check.Label)
	if count, limit := len(d.Attributes)+len(d.Capacity), resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice; count > limit {
		at.Invalidf(count, "the total number of attributes and capacities must not exceed %d", limit)
	}
	for _, name := range check.Sorted(d.Attributes) {
		validateQualifiedName(at.Child("attributes"), string(name))
		validateAttribute(at.Child("attributes").Key(string(name)), d.Attributes[name])
	}
	for _, name := range check.Sorted(d.Capacity) {
		validateQualifiedName(at.Child("capacity"), string(name))
		at.Child("capacity").Key(string(name)).ForbidSet(new(d.Capacity[name]), "allowMultipleAllocations must be true", "requestPolicy")
	}
}

// validateQualifiedName checks a map's key of the form [DOMAIN/]IDENTIFIER.
func validateQualifiedName(at check.At, name string) {
	at = at.Key(name)
	if domain, id, ok := strings.Cut(name, "/"); ok {
		podspec.ValidateDriverName(at, domain)
		name = id
	}
	at.MaxBytes(len(name), resourcev1.DeviceMaxIDLength)
	at.Needs(name, content.IsCIdentifier)
}

func validateAttribute(at check.At, a resourcev1.DeviceAttribute) {
	at.ForbidSet(&a, "Kubernetes 1.34 has no attributes that are lists", "ints", "bools", "strings", "versions")
	switch check.Count(a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil) {
	case 0:
		at.Required("exactly one value must be specified")
	case 1:
	default:
		at.Invalid(a, "exactly one value must be specified")
	}
	at.Child("string").MaxBytes(len(ptr.Deref(a.StringValue, "")), resourcev1.DeviceAttributeMaxValueLength)
	if version := a.VersionValue; version != nil {
		if _, err := semver.Parse(*version); err != nil {
			at.Child("version").Invalid(*version, "must be a string compatible with semver.org spec 2.0.0")
		}
		at.Child("version").MaxBytes(len(*version), resourcev1.DeviceAttributeMaxValueLength)
	}
}

func validateSliceUpdate(at check.At, s, old *resourcev1.ResourceSlice) {
	at.Child("spec").KeepFields(&s.Spec, &old.Spec, "driver", "nodeName")
	at.Child("spec", "pool").KeepFields(&s.Spec.Pool, &old.Spec.Pool, "name")
}
