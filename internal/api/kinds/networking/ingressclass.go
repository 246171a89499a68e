package networking

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func ingressClasses() kind.Kind {
	return &kind.Of[*networkingv1.IngressClass]{
		Version:       networkingv1.SchemeGroupVersion,
		Resource:      "ingressclasses",
		ClusterScoped: true,
		Default: func(c *networkingv1.IngressClass) {
			if c.Spec.Parameters != nil {
				kind.FillPointer(&c.Spec.Parameters.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
			}
		},
		Generation: kind.Spec[*networkingv1.IngressClass],
		Validate:   validateIngressClass,
		ValidateUpdate: func(at check.At, c, old *networkingv1.IngressClass) {
			at.Child("spec", "controller").Immutable(c.Spec.Controller, old.Spec.Controller)
		},
		Columns: []table.Column{table.Name, table.Text("Controller"), table.Text("Parameters"), table.Age},
		Row: func(c *networkingv1.IngressClass) []any {
			parameters := table.None
			if p := c.Spec.Parameters; p != nil {
				parameters = schema.GroupKind{Group: ptr.Deref(p.APIGroup, ""), Kind: p.Kind}.String() + "/" + p.Name
			}
			return []any{c.Name, c.Spec.Controller, parameters, c.CreationTimestamp}
		},
	}
}

func validateIngressClass(at check.At, c *networkingv1.IngressClass) {
	controller := at.Child("spec", "controller")
	controller.MaxBytes(len(c.Spec.Controller), 250)
	at.Add(validation.IsDomainPrefixedPath(controller.Path, c.Spec.Controller))
	p := c.Spec.Parameters
	if p == nil {
		return
	}
	at = at.Child("spec", "parameters")
	validateTypedReference(at, p.APIGroup, p.Kind, p.Name)
	check.OneOf(at.Child("scope"), *p.Scope, "Cluster", "Namespace")
	switch namespace := at.Child("namespace"); {
	case *p.Scope == "Namespace" && p.Namespace == nil:
		namespace.Required("`parameters.scope` is set to 'Namespace'")
	case *p.Scope == "Namespace":
		namespace.Is(*p.Namespace, check.Label)
	case *p.Scope == "Cluster" && p.Namespace != nil:
		namespace.Forbidden("`parameters.scope` is set to 'Cluster'")
	}
}

func validateTypedReference(at check.At, group *string, kindName, name string) {
	at.Child("apiGroup").IfSet(group, check.Subdomain)
	at.Child("kind").Needs(kindName, check.PathSegment)
	at.Child("name").Needs(name, check.PathSegment)
}
