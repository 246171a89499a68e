package admissionregistration

import (
	"cmp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func policies() kind.Kind {
	return &kind.Of[*admissionv1.ValidatingAdmissionPolicy]{
		Version:       admissionv1.SchemeGroupVersion,
		Resource:      "validatingadmissionpolicies",
		ClusterScoped: true,
		Categories:    []string{"api-extensions"},
		Default: func(p *admissionv1.ValidatingAdmissionPolicy) {
			kind.FillPointer(&p.Spec.FailurePolicy, admissionv1.Fail)
			defaultMatch(p.Spec.MatchConstraints)
		},
		Generation:           kind.Spec[*admissionv1.ValidatingAdmissionPolicy],
		Validate:             validatePolicy,
		NeedsResourceVersion: true,
		Columns:              []table.Column{table.Name, table.Integer("Validations"), table.Text("ParamKind"), table.Age},
		Row: func(p *admissionv1.ValidatingAdmissionPolicy) []any {
			param := table.Unset
			if k := p.Spec.ParamKind; k != nil {
				param = k.APIVersion + "/" + k.Kind
			}
			return []any{p.Name, len(p.Spec.Validations), param, p.CreationTimestamp}
		},
		Status: &kind.Status[*admissionv1.ValidatingAdmissionPolicy]{
			Prepare:  kind.KeepMetadata[*admissionv1.ValidatingAdmissionPolicy],
			Validate: validatePolicyStatus,
		},
	}
}

func policyBindings() kind.Kind {
	return &kind.Of[*admissionv1.ValidatingAdmissionPolicyBinding]{
		Version:              admissionv1.SchemeGroupVersion,
		Resource:             "validatingadmissionpolicybindings",
		ClusterScoped:        true,
		Categories:           []string{"api-extensions"},
		Default:              func(b *admissionv1.ValidatingAdmissionPolicyBinding) { defaultMatch(b.Spec.MatchResources) },
		Generation:           kind.Spec[*admissionv1.ValidatingAdmissionPolicyBinding],
		Validate:             validateBinding,
		NeedsResourceVersion: true,
		Columns:              []table.Column{table.Name, table.Text("PolicyName"), table.Text("ParamRef"), table.Age},
		Row: func(b *admissionv1.ValidatingAdmissionPolicyBinding) []any {
			return []any{b.Name, b.Spec.PolicyName, paramCell(b.Spec.ParamRef), b.CreationTimestamp}
		},
	}
}

func defaultMatch(m *admissionv1.MatchResources) {
	if m == nil {
		return
	}
	kind.FillPointer(&m.MatchPolicy, admissionv1.Equivalent)
	kind.FillPointer(&m.NamespaceSelector, metav1.LabelSelector{})
	kind.FillPointer(&m.ObjectSelector, metav1.LabelSelector{})
	for _, rules := range [][]admissionv1.NamedRuleWithOperations{m.ResourceRules, m.ExcludeResourceRules} {
		for i := range rules {
			kind.FillPointer(&rules[i].Scope, admissionv1.AllScopes)
		}
	}
}

func paramCell(ref *admissionv1.ParamRef) string {
	switch {
	case ref == nil:
		return table.Unset
	case ref.Name != "":
		return cmp.Or(ref.Namespace, "*") + "/" + ref.Name
	}
	return ref.Selector.String()
}
