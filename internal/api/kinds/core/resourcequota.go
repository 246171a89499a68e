package core

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func resourceQuotas() kind.Kind {
	return &kind.Of[*corev1.ResourceQuota]{
		Version:        corev1.SchemeGroupVersion,
		Resource:       "resourcequotas",
		ShortNames:     []string{"quota"},
		Default:        func(q *corev1.ResourceQuota) { podspec.RoundUp(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
		Validate:       validateQuota,
		ValidateUpdate: validateQuotaUpdate,
		ReturnDeleted:  true,
		Columns:        []table.Column{table.Name, table.Text("Request"), table.Text("Limit"), table.Age},
		Row:            quotaRow,
		Status: &kind.Status[*corev1.ResourceQuota]{
			Validate: validateQuotaStatus,
		},
	}
}

func quotaRow(q *corev1.ResourceQuota) []any {
	var requests, limits []string
	for _, name := range check.Sorted(q.Status.Hard) {
		used, hard := q.Status.Used[name], q.Status.Hard[name]
		cell := fmt.Sprintf("%s: %s/%s", name, &used, &hard)
		if strings.HasPrefix(string(name), "limits.") {
			limits = append(limits, cell)
		} else {
			requests = append(requests, cell)
		}
	}
	return []any{q.Name, strings.Join(requests, ", "), strings.Join(limits, ", "), q.CreationTimestamp}
}

func validateQuota(at check.At, q *corev1.ResourceQuota) {
	validateQuotaAmounts(at.Child("spec", "hard"), q.Spec.Hard)
	validateScopes(at.Child("spec", "scopes"), q.Spec.Scopes, q.Spec.Hard)
	validateScopeConflicts(at.Child("spec", "scopes"), q.Spec.Scopes)
	if q.Spec.ScopeSelector == nil {
		return
	}
	at, scopes := at.Child("spec", "scopeSelector", "matchExpressions"), []corev1.ResourceQuotaScope{}
	for _, r := range q.Spec.ScopeSelector.MatchExpressions {
		scopes = append(scopes, r.ScopeName)
		validateScopeRequirement(at, r)
	}
	validateScopes(at.Child("scopeName"), scopes, q.Spec.Hard)
	validateScopeConflicts(at, scopes)
}

func validateQuotaAmounts(at check.At, list corev1.ResourceList) {
	for _, name := range check.Sorted(list) {
		at := at.Key(string(name))
		podspec.ValidateResourceName(at, name)
		if !strings.Contains(string(name), "/") && !podspec.IsQuotaResource(name) {
			at.Invalid(name, "must be a standard resource for quota")
		}
		podspec.ValidateAmount(at, name, list[name])
	}
}

// scopedResources lists what a scope can limit, and is nil for an unknown scope.
func scopedResources(scope corev1.ResourceQuotaScope) []corev1.ResourceName {
	switch scope {
	case corev1.ResourceQuotaScopeBestEffort:
		return []corev1.ResourceName{"pods"}
	case corev1.ResourceQuotaScopeVolumeAttributesClass:
		return []corev1.ResourceName{"persistentvolumeclaims", "requests.storage"}
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating, corev1.ResourceQuotaScopeNotBestEffort,
		corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return []corev1.ResourceName{"pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"}
	}
	return nil
}

func validateScopes(at check.At, scopes []corev1.ResourceQuotaScope, hard corev1.ResourceList) {
	for _, scope := range scopes {
		allowed := scopedResources(scope)
		if allowed == nil {
			at.Invalid(scopes, "unsupported scope")
		} else if slices.ContainsFunc(check.Sorted(hard), func(name corev1.ResourceName) bool {
			return podspec.IsQuotaResource(name) && !slices.Contains(allowed, name)
		}) {
			at.Invalid(scopes, "unsupported scope applied to resource")
		}
	}
}

func validateScopeConflicts(at check.At, scopes []corev1.ResourceQuotaScope) {
	for _, scope := range []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeTerminating} {
		if slices.Contains(scopes, scope) && slices.Contains(scopes, "Not"+scope) {
			at.Invalid(scopes, "conflicting scopes")
		}
	}
}

func validateScopeRequirement(at check.At, r corev1.ScopedResourceSelectorRequirement) {
	takesValues := r.ScopeName == corev1.ResourceQuotaScopePriorityClass || r.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass
	if scopedResources(r.ScopeName) != nil && !takesValues && r.Operator != corev1.ScopeSelectorOpExists {
		at.Child("operator").Invalid(r.Operator, "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, ResourceQuotaScopeNotTerminating, "+
			"ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity")
	}
	switch r.Operator {
	case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
		at.Child("values").NotEmpty(len(r.Values), "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
	case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			at.Child("values").Invalid(r.Values, "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
		}
	default:
		at.Child("operator").Invalid(r.Operator, "not a valid selector operator")
	}
}

func validateQuotaUpdate(at check.At, q, old *corev1.ResourceQuota) {
	if !sets.New(q.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
		at.Child("spec", "scopes").Immutable(q.Spec.Scopes, old.Spec.Scopes)
	}
}

func validateQuotaStatus(at check.At, q, _ *corev1.ResourceQuota) {
	validateQuotaAmounts(at.Child("status", "hard"), q.Status.Hard)
	validateQuotaAmounts(at.Child("status", "used"), q.Status.Used)
}
