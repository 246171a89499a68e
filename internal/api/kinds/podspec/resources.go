package podspec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func isContainerResource(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || IsHugePages(name)
}

// IsCountResource says whether a resource counts objects, for quota.
func IsCountResource(name corev1.ResourceName) bool {
	return slices.Contains([]corev1.ResourceName{
		corev1.ResourcePods, corev1.ResourceQuotas, corev1.ResourceServices, corev1.ResourceReplicationControllers, corev1.ResourceSecrets,
		corev1.ResourceConfigMaps, corev1.ResourcePersistentVolumeClaims, corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers,
	}, name)
}

// IsQuotaResource says whether a name without a domain is one that a quota can limit.
func IsQuotaResource(name corev1.ResourceName) bool {
	if rest, ok := strings.CutPrefix(string(name), "limits."); ok {
		return isContainerResource(corev1.ResourceName(rest)) && !IsHugePages(corev1.ResourceName(rest))
	}
	return IsCountResource(name) || name == corev1.ResourceRequestsStorage ||
		isContainerResource(corev1.ResourceName(strings.TrimPrefix(string(name), "requests.")))
}

func isNative(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func isExtended(name corev1.ResourceName) bool {
	return !isNative(name) && !strings.HasPrefix(string(name), "requests.") && len(check.Qualified("requests."+string(name))) == 0
}

// CanOvercommit says whether a resource's request may be below its limit.
func CanOvercommit(name corev1.ResourceName) bool { return isNative(name) && !IsHugePages(name) }

// ValidateResourceName checks the name of any resource, and says whether it is good.
func ValidateResourceName(at check.At, name corev1.ResourceName) bool {
	if !at.Passes(func() { at.Is(string(name), check.Qualified) }) {
		return false
	}
	known := strings.Contains(string(name), "/") || IsQuotaResource(name) || name == corev1.ResourceStorage
	if !known {
		at.Invalid(name, "must be a standard resource type or fully qualified")
	}
	return known
}

// ValidateContainerResourceName checks the name of something that a container can ask for.
func ValidateContainerResourceName(at check.At, name corev1.ResourceName) {
	ValidateResourceName(at, name)
	if !strings.Contains(string(name), "/") && !isContainerResource(name) {
		at.Invalid(name, "must be a standard resource for containers")
	} else if !isNative(name) && !isExtended(name) {
		at.Invalid(name, "doesn't follow extended resource name standard")
	}
}

// ValidateAmount checks an amount of a resource.
func ValidateAmount(at check.At, name corev1.ResourceName, q resource.Quantity) {
	at.NonNegativeQuantity(q)
	if (IsCountResource(name) || isExtended(name)) && q.MilliValue()%1000 != 0 {
		at.Invalid(q, "must be an integer")
	}
}

// ValidateOverhead checks what a runtime adds to each pod.
func ValidateOverhead(at check.At, overhead corev1.ResourceList) {
	validateRequirements(at, &corev1.ResourceRequirements{Limits: overhead}, ValidateContainerResourceName)
}

func validateRequirements(at check.At, r *corev1.ResourceRequirements, validateName func(check.At, corev1.ResourceName)) {
	hugePages, ordinary := false, false
	validateList := func(at check.At, list corev1.ResourceList) {
		for _, name := range check.Sorted(list) {
			at, q := at.Key(string(name)), list[name]
			validateName(at, name)
			ValidateAmount(at, name, q)
			if IsHugePages(name) && !wholePages(name, q) {
				at.Invalidf(q.String(), "%s is not positive integer multiple of %s", &q, name)
			}
			hugePages = hugePages || IsHugePages(name)
			ordinary = ordinary || name == corev1.ResourceCPU || name == corev1.ResourceMemory
		}
	}
	validateList(at.Child("limits"), r.Limits)
	validateList(at.Child("requests"), r.Requests)
	for _, name := range check.Sorted(r.Requests) {
		asked := r.Requests[name]
		switch limit, limited := r.Limits[name]; {
		case !limited && !CanOvercommit(name):
			at.Child("limits").Required("Limit must be set for non overcommitable resources")
		case !CanOvercommit(name) && asked.Cmp(limit) != 0:
			at.Child("requests").Invalidf(asked.String(), "must be equal to %s limit of %s", name, &limit)
		case limited && asked.Cmp(limit) > 0:
			at.Child("requests").Invalidf(asked.String(), "must be less than or equal to %s limit of %s", name, &limit)
		}
	}
	if hugePages && !ordinary {
		at.Forbidden("HugePages require cpu or memory")
	}
}

func wholePages(name corev1.ResourceName, q resource.Quantity) bool {
	size, err := resource.ParseQuantity(strings.TrimPrefix(string(name), corev1.ResourceHugePagesPrefix))
	return err == nil && size.Sign() > 0 && size.MilliValue()%1000 == 0 && size.Value() > 0 && q.Value()%size.Value() == 0
}

func (p podRules) validateClaimUses(at check.At, uses []corev1.ResourceClaim) {
	used := map[string][]string{} // each claim's requests; "" stands for all of them
	for i, use := range uses {
		at := at.Index(i)
		if !at.Present(use.Name) {
			continue
		}
		at.Child("request").May(use.Request, check.Label)
		switch before := used[use.Name]; {
		case slices.Contains(before, ""), use.Request == "" && len(before) > 0:
			at.Duplicate(use.Name)
		case slices.Contains(before, use.Request):
			at.Duplicate(use.Name + "/" + use.Request)
		}
		used[use.Name] = append(used[use.Name], use.Request)
		names := table.Each(p.spec.ResourceClaims, func(c corev1.PodResourceClaim) string { return c.Name })
		if !slices.Contains(names, use.Name) {
			missing := field.NotFound(at.Path, use.Name)
			missing.Detail = "must be one of the names in pod.spec.resourceClaims"
			if len(names) == 0 {
				missing.Detail += " which is empty"
			} else {
				missing.Detail += ": " + strings.Join(sets.List(sets.New(names...)), ", ")
			}
			at.Add(field.ErrorList{missing})
		}
	}
}

func (p podRules) validatePodResources(spec check.At) {
	at, own := spec.Child("resources"), p.spec.Resources
	if own == nil {
		return
	}
	if isWindows(p.spec) {
		at.Forbidden("may not be set for a windows pod")
		return
	}
	at.ForbidSet(own, "claims may not be set for Resources at pod-level", "claims")
	validateRequirements(at, own, func(at check.At, name corev1.ResourceName) {
		if ValidateResourceName(at, name) && !resourcehelper.IsSupportedPodLevelResource(name) {
			at.NotSupported(name, "cpu", "hugepages-", "memory")
		}
	})
	pod := &corev1.Pod{Spec: *p.spec}
	coversSums(at.Child("requests"), own.Requests, resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}), "requests")
	hugePages := resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{})
	maps.DeleteFunc(hugePages, func(name corev1.ResourceName, _ resource.Quantity) bool { return !IsHugePages(name) })
	coversSums(at.Child("limits"), own.Limits, hugePages, "limits")
	for i, c := range p.spec.Containers {
		for _, name := range check.Sorted(c.Resources.Limits) {
			limit := c.Resources.Limits[name]
			if whole, ok := own.Limits[name]; ok && limit.Cmp(whole) > 0 {
				at.Child(mainList).Index(i).Key(string(name)).Child("limits").
					Invalidf(limit.String(), "must be less than or equal to pod limits of %s", &whole)
			}
		}
	}
}

func coversSums(at check.At, own, sums corev1.ResourceList, side string) {
	for _, name := range check.Sorted(sums) {
		sum := sums[name]
		if whole, ok := own[name]; ok && sum.Cmp(whole) > 0 {
			at.Key(string(name)).Invalidf(whole.String(), "must be greater than or equal to aggregate container %s of %s", side, &sum)
		}
	}
}
