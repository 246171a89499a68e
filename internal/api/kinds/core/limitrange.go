package core

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func limitRanges() kind.Kind {
	return &kind.Of[*corev1.LimitRange]{
		Version:        corev1.SchemeGroupVersion,
		Resource:       "limitranges",
		ShortNames:     []string{"limits"},
		Default:        defaultLimitRange,
		PrepareCreate:  func(_ context.Context, r *corev1.LimitRange) { kind.Fill(&r.Name, string(uuid.NewUUID())) },
		Validate:       validateLimitRange,
		CreateOnUpdate: true,
	}
}

func defaultLimitRange(r *corev1.LimitRange) {
	for i := range r.Spec.Limits {
		l := &r.Spec.Limits[i]
		if l.Type == corev1.LimitTypeContainer {
			fillResources(&l.Default, l.Max)
			fillResources(&l.DefaultRequest, l.Default)
			fillResources(&l.DefaultRequest, l.Min)
		}
		podspec.RoundUp(l.Max, l.Min, l.Default, l.DefaultRequest, l.MaxLimitRequestRatio)
	}
}

func validateLimitRange(at check.At, r *corev1.LimitRange) {
	seen := check.Seen[corev1.LimitType]{}
	for i := range r.Spec.Limits {
		at, l := at.Child("spec", "limits").Index(i), &r.Spec.Limits[i]
		at.Child("type").Is(string(l.Type), check.Qualified)
		if !strings.Contains(string(l.Type), "/") && !limitsPods(l) && l.Type != corev1.LimitTypePersistentVolumeClaim {
			at.Child("type").Invalid(l.Type, "must be a standard limit type or fully qualified")
		}
		seen.Unique(at.Child("type"), l.Type)
		if l.Type == corev1.LimitTypePod {
			at.ForbidSet(l, "may not be specified when `type` is 'Pod'", "default", "defaultRequest")
			l = &corev1.LimitRangeItem{Type: l.Type, Min: l.Min, Max: l.Max, MaxLimitRequestRatio: l.MaxLimitRequestRatio}
		}
		names := validateLimitNames(at, l)
		if l.Type == corev1.LimitTypePersistentVolumeClaim && amount(l.Min, corev1.ResourceStorage) == nil && amount(l.Max, corev1.ResourceStorage) == nil {
			at.Child("limits").Required("either minimum or maximum storage value is required, but neither was provided")
		}
		for _, name := range names {
			validateLimitOrder(at, l, name)
		}
	}
}

func limitsPods(l *corev1.LimitRangeItem) bool {
	return l.Type == corev1.LimitTypePod || l.Type == corev1.LimitTypeContainer
}

func amount(list corev1.ResourceList, name corev1.ResourceName) *resource.Quantity {
	if q, ok := list[name]; ok {
		return &q
	}
	return nil
}

// validateLimitNames returns every resource that the item mentions.
func validateLimitNames(at check.At, l *corev1.LimitRangeItem) []corev1.ResourceName {
	names := sets.New[corev1.ResourceName]()
	for _, side := range []string{"max", "min", "default", "defaultRequest", "maxLimitRequestRatio"} {
		for _, name := range check.Sorted(check.Field(l, side).(corev1.ResourceList)) {
			names.Insert(name)
			if at := at.Child(side).Key(string(name)); limitsPods(l) {
				podspec.ValidateContainerResourceName(at, name)
			} else {
				podspec.ValidateResourceName(at, name)
			}
		}
	}
	return sets.List(names)
}

func validateLimitOrder(at check.At, l *corev1.LimitRangeItem, name corev1.ResourceName) {
	least, most, limit, asked := amount(l.Min, name), amount(l.Max, name), amount(l.Default, name), amount(l.DefaultRequest, name)
	ordered := func(side string, low, high *resource.Quantity, lowName, highName string) {
		if low != nil && high != nil && low.Cmp(*high) > 0 {
			value := amount(check.Field(l, side).(corev1.ResourceList), name)
			at.Child(side).Key(string(name)).Invalidf(value, "%s value %s is greater than %s value %s", lowName, low, highName, high)
		}
	}
	ordered("min", least, most, "min", "max")
	ordered("defaultRequest", least, asked, "min", "default request")
	ordered("defaultRequest", asked, most, "default request", "max")
	ordered("defaultRequest", asked, limit, "default request", "default limit")
	ordered("default", least, limit, "min", "default")
	ordered("default", limit, most, "default", "max")
	if ratio := amount(l.MaxLimitRequestRatio, name); ratio != nil {
		at := at.Child("maxLimitRequestRatio").Key(string(name))
		if ratio.CmpInt64(1) < 0 {
			at.Invalidf(ratio, "ratio %s is less than 1", ratio)
		}
		if least != nil && most != nil {
			if widest := float64(most.MilliValue()) / float64(least.MilliValue()); float64(ratio.MilliValue())/1000 > widest {
				at.Invalidf(ratio, "ratio %s is greater than max/min = %f", ratio, widest)
			}
		}
	}
	if limit != nil && asked != nil && !podspec.CanOvercommit(name) && limit.Cmp(*asked) != 0 {
		at.Child("defaultRequest").Key(string(name)).Invalidf(asked, "default value %s must equal to defaultRequest value %s in %s", limit, asked, name)
	}
}
