package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

func roles() kind.Kind {
	return &kind.Of[*rbacv1.Role]{
		Version:        rbacv1.SchemeGroupVersion,
		Resource:       "roles",
		Name:           check.PathSegmentName,
		Validate:       func(at check.At, r *rbacv1.Role) { validateRules(at, r.Rules, true) },
		CreateOnUpdate: true,
	}
}

func clusterRoles() kind.Kind {
	return &kind.Of[*rbacv1.ClusterRole]{
		Version:        rbacv1.SchemeGroupVersion,
		Resource:       "clusterroles",
		ClusterScoped:  true,
		Name:           check.PathSegmentName,
		Validate:       validateClusterRole,
		CreateOnUpdate: true,
	}
}

func validateClusterRole(at check.At, r *rbacv1.ClusterRole) {
	validateRules(at, r.Rules, false)
	if r.AggregationRule == nil {
		return
	}
	at = at.Child("aggregationRule", "clusterRoleSelectors")
	if len(r.AggregationRule.ClusterRoleSelectors) == 0 {
		at.Required("at least one clusterRoleSelector required if aggregationRule is non-nil")
	}
	for i, selector := range r.AggregationRule.ClusterRoleSelectors {
		at.Index(i).Selector(&selector)
		if _, err := metav1.LabelSelectorAsSelector(&selector); err != nil {
			at.Index(i).Invalid(selector, "invalid label selector.")
		}
	}
}

func validateRules(at check.At, rules []rbacv1.PolicyRule, namespaced bool) {
	for i, rule := range rules {
		at := at.Child("rules").Index(i)
		at.Child("verbs").NotEmpty(len(rule.Verbs), "verbs must contain at least one value")
		if len(rule.NonResourceURLs) == 0 {
			at.Child("apiGroups").NotEmpty(len(rule.APIGroups), "resource rules must supply at least one api group")
			at.Child("resources").NotEmpty(len(rule.Resources), "resource rules must supply at least one resource")
			continue
		}
		if namespaced {
			at.Child("nonResourceURLs").Invalid(rule.NonResourceURLs, "namespaced rules cannot apply to non-resource URLs")
		}
		if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
			at.Child("nonResourceURLs").Invalid(rule.NonResourceURLs, "rules cannot apply to both regular resources and non-resource URLs")
		}
	}
}
