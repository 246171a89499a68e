package rehearse

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/view"
)

// webhooksOn names the admission webhooks that are asked about creating a resource of the core group.
func webhooksOn(v *view.View, resource string) (names []string) {
	note := func(name string, rules []admissionv1.RuleWithOperations) {
		patterns := []string{resource, "*/*", "*"}
		if parent, sub, nested := strings.Cut(resource, "/"); nested {
			patterns = []string{resource, "*/*", parent + "/*", "*/" + sub}
		}
		if slices.ContainsFunc(rules, func(rule admissionv1.RuleWithOperations) bool {
			return hasAny(rule.Operations, admissionv1.Create, admissionv1.OperationAll) && hasAny(rule.APIGroups, "", "*") && hasAny(rule.Resources, patterns...)
		}) {
			names = append(names, name)
		}
	}
	validating, _ := view.List[*admissionv1.ValidatingWebhookConfiguration](v, "")
	for _, configuration := range validating {
		for _, hook := range configuration.Webhooks {
			note(hook.Name, hook.Rules)
		}
	}
	mutating, _ := view.List[*admissionv1.MutatingWebhookConfiguration](v, "")
	for _, configuration := range mutating {
		for _, hook := range configuration.Webhooks {
			note(hook.Name, hook.Rules)
		}
	}
	return names
}

func hasAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}

func notePodAdmission(v *view.View) {
	if hooks := webhooksOn(v, "pods"); len(hooks) > 0 {
		v.Gap("Webhooks may change or refuse new pods: %s", plaintext.Some(hooks))
	}
	if bindings, _ := view.List[*admissionv1.ValidatingAdmissionPolicyBinding](v, ""); len(bindings) > 0 {
		v.Gap("Admission policies are not evaluated: %s", plaintext.Some(view.Names(bindings)))
	}
}
