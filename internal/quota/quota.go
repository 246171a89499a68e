// Package quota says what each object counts for against a ResourceQuota.
// Admission charges a write with it, and the controller recounts with it.
package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
)

// Measured has the evaluators of the resources whose objects count for more than one each.
func Measured(listers quota.ListerForResourceFunc) []quota.Evaluator {
	list := func(resource string) generic.ListFuncByNamespace {
		return generic.ListResourceUsingListerFunc(listers, corev1.SchemeGroupVersion.WithResource(resource))
	}
	return []quota.Evaluator{pods(list("pods")), services(list("services")), claims(list("persistentvolumeclaims"))}
}

// Counted names the other core resources that a quota may name without the prefix count/.
func Counted() []string {
	return []string{"configmaps", "resourcequotas", "replicationcontrollers", "secrets"}
}

// ForAdmission configures the admission plugin, which lists nothing.
func ForAdmission() quota.Configuration {
	evaluators := Measured(nil)
	for _, name := range Counted() {
		evaluators = append(evaluators, generic.NewObjectCountEvaluator(corev1.Resource(name), nil, corev1.ResourceName(name)))
	}
	return generic.NewConfiguration(evaluators, map[schema.GroupResource]struct{}{
		corev1.Resource("events"): {}, {Group: "events.k8s.io", Resource: "events"}: {}, corev1.Resource("bindings"): {},
	})
}

// evaluator is the quota rules of the core resource whose objects are Ts.
type evaluator[T runtime.Object] struct {
	resource string
	list     generic.ListFuncByNamespace
	// tracks says whether a name in a quota, other than count/RESOURCE, is this resource's.
	tracks func(corev1.ResourceName) bool
	usage  func(T) corev1.ResourceList
	// recharges says whether an update must be charged again.
	recharges func(subresource string, obj, old T) bool
	// inScope and require may be nil.
	inScope func(corev1.ScopedResourceSelectorRequirement, T) bool
	require func([]corev1.ResourceName, T) error
}

func (e evaluator[T]) GroupResource() schema.GroupResource { return corev1.Resource(e.resource) }

func (e evaluator[T]) countName() corev1.ResourceName {
	return generic.ObjectCountQuotaResourceNameFor(e.GroupResource())
}

func (e evaluator[T]) Handles(request admission.Attributes) bool {
	obj, ok := request.GetObject().(T)
	if old, updated := request.GetOldObject().(T); ok && updated {
		return e.recharges(request.GetSubresource(), obj, old)
	}
	return ok && request.GetSubresource() == ""
}

func (e evaluator[T]) Constraints(required []corev1.ResourceName, obj runtime.Object) error {
	if e.require == nil {
		return nil
	}
	return e.require(required, obj.(T))
}

func (e evaluator[T]) Matches(limit *corev1.ResourceQuota, obj runtime.Object) (bool, error) {
	return generic.Matches(limit, obj, e.MatchingResources, e.matchesScope)
}

func (e evaluator[T]) matchesScope(scope corev1.ScopedResourceSelectorRequirement, obj runtime.Object) (bool, error) {
	return e.inScope != nil && e.inScope(scope, obj.(T)), nil
}

func (e evaluator[T]) MatchingScopes(obj runtime.Object, scopes []corev1.ScopedResourceSelectorRequirement) ([]corev1.ScopedResourceSelectorRequirement, error) {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return e.inScope == nil || !e.inScope(scope, obj.(T))
	}), nil
}

// UncoveredQuotaScopes has nothing to report: no scope is configured to need a quota.
func (evaluator[T]) UncoveredQuotaScopes(_, _ []corev1.ScopedResourceSelectorRequirement) ([]corev1.ScopedResourceSelectorRequirement, error) {
	return nil, nil
}

func (e evaluator[T]) MatchingResources(names []corev1.ResourceName) []corev1.ResourceName {
	return slices.DeleteFunc(slices.Clone(names), func(name corev1.ResourceName) bool { return name != e.countName() && !e.tracks(name) })
}

func (e evaluator[T]) Usage(obj runtime.Object) (corev1.ResourceList, error) {
	usage := e.usage(obj.(T))
	usage[e.countName()] = count(1)
	return usage, nil
}

func (e evaluator[T]) UsageStats(options quota.UsageStatsOptions) (quota.UsageStats, error) {
	return generic.CalculateUsageStats(options, e.list, e.matchesScope, e.Usage)
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

// selects applies a scope's operator to a value, which is empty if the object has none.
func selects(scope corev1.ScopedResourceSelectorRequirement, value string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, value)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, value)
	case corev1.ScopeSelectorOpDoesNotExist:
		return value == ""
	}
	return value != ""
}
