// Package admissionregistration declares the kinds of the admissionregistration.k8s.io API group.
package admissionregistration

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{mutatingWebhooks(), policies(), policyBindings(), validatingWebhooks()}
}

func defaultRules(rules []admissionv1.RuleWithOperations) {
	for i := range rules {
		kind.FillPointer(&rules[i].Scope, admissionv1.AllScopes)
	}
}
