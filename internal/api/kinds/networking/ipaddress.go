package networking

import (
	"path"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func ipAddresses() kind.Kind {
	return &kind.Of[*networkingv1.IPAddress]{
		Version:       networkingv1.SchemeGroupVersion,
		Resource:      "ipaddresses",
		ClusterScoped: true,
		ShortNames:    []string{"ip"},
		Name: func(name string, _ bool) []string {
			var problems []string
			for _, err := range validation.IsValidIP(nil, name) {
				problems = append(problems, err.Detail)
			}
			return problems
		},
		Validate: validateIPAddress,
		ValidateUpdate: func(at check.At, a, old *networkingv1.IPAddress) {
			at.Child("spec", "parentRef").Immutable(a.Spec.ParentRef, old.Spec.ParentRef)
		},
		Columns: []table.Column{table.Name, table.Text("ParentRef")},
		Row: func(a *networkingv1.IPAddress) []any {
			p := a.Spec.ParentRef
			parent := strings.ToLower(schema.GroupResource{Group: p.Group, Resource: p.Resource}.String())
			return []any{a.Name, path.Join(parent, p.Namespace, p.Name)}
		},
	}
}

func validateIPAddress(at check.At, a *networkingv1.IPAddress) {
	at, parent := at.Child("spec", "parentRef"), a.Spec.ParentRef
	if parent == nil {
		at.Required("")
		return
	}
	at.Child("group").May(parent.Group, check.Subdomain)
	at.Child("resource").Needs(parent.Resource, check.PathSegment)
	at.Child("name").Needs(parent.Name, check.PathSegment)
	at.Child("namespace").May(parent.Namespace, check.PathSegment)
}
