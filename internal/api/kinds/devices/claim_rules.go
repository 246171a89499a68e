package devices

import (
	"path"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func validateClaimTemplate(at check.At, t *resourcev1.ResourceClaimTemplate) {
	podspec.ValidateTemplateMetadata(at.Child("spec", "metadata"), &t.Spec.ObjectMeta)
	validateClaimSpec(at.Child("spec", "spec"), &t.Spec.Spec)
}

func validateClaimSpec(at check.At, spec *resourcev1.ResourceClaimSpec) {
	generated(at, resourcev1.Validate_ResourceClaimSpec, spec)
	at = at.Child("devices")
	for i, r := range spec.Devices.Requests {
		validateRequest(at.Child("requests").Index(i), r)
	}
	for i, constraint := range spec.Devices.Constraints {
		at := at.Child("constraints").Index(i)
		validateRequestNames(at, constraint.Requests, spec)
		at.RequireSet(&constraint, "matchAttribute")
	}
	for i, config := range spec.Devices.Config {
		validateRequestNames(at.Child("config").Index(i), config.Requests, spec)
		validateConfiguration(at.Child("config").Index(i), config.DeviceConfiguration)
	}
}

func validateRequest(at check.At, r resourcev1.DeviceRequest) {
	at.Child("name").Is(r.Name, check.Label)
	switch check.Count(r.Exactly != nil, len(r.FirstAvailable) > 0) {
	case 0:
		at.Required("exactly one of `exactly` or `firstAvailable` is required")
	case 2:
		at.Invalid(nil, "exactly one of `exactly` or `firstAvailable` is required, but multiple fields are set")
	}
	if e := r.Exactly; e != nil {
		at.Child("exactly", "deviceClassName").Needs(e.DeviceClassName, check.Subdomain)
		validateSelectors(at.Child("exactly"), e.Selectors)
		validateCount(at.Child("exactly", "count"), e.AllocationMode, e.Count)
	}
	for i, choice := range r.FirstAvailable {
		at := at.Child("firstAvailable").Index(i)
		at.Child("name").Is(choice.Name, check.Label)
		validateSelectors(at, choice.Selectors)
		validateCount(at.Child("count"), choice.AllocationMode, choice.Count)
	}
}

func validateCount(at check.At, mode resourcev1.DeviceAllocationMode, count int64) {
	if mode == resourcev1.DeviceAllocationModeExactCount {
		check.AtLeast(at, &count, 1, "must be greater than zero")
	} else if mode == resourcev1.DeviceAllocationModeAll && count != 0 {
		at.Invalid(count, "must not be specified when allocationMode is 'All'")
	}
}

func validateRequestNames(at check.At, names []string, spec *resourcev1.ResourceClaimSpec) {
	for i, name := range names {
		validateRequestName(at.Child("requests").Index(i), name, spec)
	}
}

func validateRequestName(at check.At, name string, spec *resourcev1.ResourceClaimSpec) {
	parent, choice, nested := strings.Cut(name, "/")
	at.Is(parent, check.Label)
	if nested {
		at.Is(choice, check.Label)
	}
	if !slices.ContainsFunc(spec.Devices.Requests, func(r resourcev1.DeviceRequest) bool {
		return r.Name == parent && (!nested || slices.ContainsFunc(r.FirstAvailable, func(s resourcev1.DeviceSubRequest) bool { return s.Name == choice }))
	}) {
		at.Invalid(name, "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'")
	}
}

func validateClaimStatus(at check.At, c, old *resourcev1.ResourceClaim) {
	at, status := at.Child("status"), &c.Status
	generated(at, resourcev1.Validate_ResourceClaimStatus, status)
	for i, user := range status.ReservedFor {
		at.Child("reservedFor").Index(i).RequireSet(&user, "resource", "name", "uid")
		if c.DeletionTimestamp != nil && !slices.Contains(old.Status.ReservedFor, user) {
			at.Child("reservedFor").Forbidden("new entries may not be added while the claim is being deleted")
		}
	}
	var results []resourcev1.DeviceRequestAllocationResult
	switch allocation := status.Allocation; {
	case allocation == nil:
		at.ForbidSet(status, "may not be specified when `allocated` is not set", "reservedFor")
	case old.Status.Allocation != nil:
		results = allocation.Devices.Results
		at.Child("allocation").Immutable(allocation, old.Status.Allocation)
	default:
		results = allocation.Devices.Results
		validateAllocation(at.Child("allocation"), allocation, &c.Spec)
	}
	for i, device := range status.Devices {
		validateDeviceStatus(at.Child("devices").Index(i), device, results)
	}
}

func validateAllocation(at check.At, a *resourcev1.AllocationResult, spec *resourcev1.ResourceClaimSpec) {
	validateNodeSelector(at, a.NodeSelector)
	for i, result := range a.Devices.Results {
		at := at.Child("devices", "results").Index(i)
		validateRequestName(at.Child("request"), result.Request, spec)
		at.Child("device").Is(result.Device, check.Label)
	}
	for i, config := range a.Devices.Config {
		at := at.Child("devices", "config").Index(i)
		validateRequestNames(at, config.Requests, spec)
		validateConfiguration(at, config.DeviceConfiguration)
	}
}

func validateDeviceStatus(at check.At, d resourcev1.AllocatedDeviceStatus, results []resourcev1.DeviceRequestAllocationResult) {
	podspec.ValidateDriverName(at.Child("driver"), d.Driver)
	validatePoolName(at.Child("pool"), d.Pool)
	at.Child("device").Is(d.Device, check.Label)
	if !slices.ContainsFunc(results, func(r resourcev1.DeviceRequestAllocationResult) bool {
		return r.Driver == d.Driver && r.Pool == d.Pool && r.Device == d.Device
	}) {
		at.Invalid(path.Join(d.Driver, d.Pool, d.Device), "must be an allocated device in the claim")
	}
	at.Child("conditions").MaxItems(len(d.Conditions), 8)
	at.Child("conditions").Conditions(d.Conditions)
	if d.Data != nil && len(d.Data.Raw) > 0 {
		validateJSONObject(at.Child("data"), d.Data.Raw)
	}
	for i, address := range ptr.Deref(d.NetworkData, resourcev1.NetworkDeviceData{}).IPs {
		at.Add(validation.IsValidInterfaceAddress(at.Child("networkData", "ips").Index(i).Path, address))
	}
}
