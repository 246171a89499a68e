// Package policy declares the kinds of the policy API group.
package policy

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{&kind.Of[*policyv1.PodDisruptionBudget]{
		Version:              policyv1.SchemeGroupVersion,
		Resource:             "poddisruptionbudgets",
		ShortNames:           []string{"pdb"},
		Generation:           kind.Spec[*policyv1.PodDisruptionBudget],
		Name:                 check.PathSegmentName,
		Validate:             validateBudget,
		NeedsResourceVersion: true,
		Columns: []table.Column{
			table.Name, table.Text("Min Available"), table.Text("Max Unavailable"), table.Integer("Allowed Disruptions"), table.Age,
		},
		Row: func(b *policyv1.PodDisruptionBudget) []any {
			return []any{b.Name, bound(b.Spec.MinAvailable), bound(b.Spec.MaxUnavailable), b.Status.DisruptionsAllowed, b.CreationTimestamp}
		},
		Status: &kind.Status[*policyv1.PodDisruptionBudget]{Validate: validateBudgetStatus},
	}}
}

func bound(v *intstr.IntOrString) string {
	if v == nil {
		return "N/A"
	}
	return v.String()
}

func validateBudget(at check.At, b *policyv1.PodDisruptionBudget) {
	at, spec := at.Child("spec"), b.Spec
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		at.Invalid(spec, "minAvailable and maxUnavailable cannot be both set")
	}
	if spec.MinAvailable != nil {
		at.Child("minAvailable").CountOrShare(*spec.MinAvailable)
	}
	if spec.MaxUnavailable != nil {
		at.Child("maxUnavailable").CountOrShare(*spec.MaxUnavailable)
	}
	at.Child("selector").Selector(spec.Selector)
	check.OptionalOneOf(at.Child("unhealthyPodEvictionPolicy"), spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
}

func validateBudgetStatus(at check.At, b, _ *policyv1.PodDisruptionBudget) {
	at, s := at.Child("status"), &b.Status
	at.Child("conditions").Conditions(s.Conditions)
	at.Counts(map[string]int32{
		"disruptionsAllowed": s.DisruptionsAllowed, "currentHealthy": s.CurrentHealthy, "desiredHealthy": s.DesiredHealthy, "expectedPods": s.ExpectedPods,
	})
}
