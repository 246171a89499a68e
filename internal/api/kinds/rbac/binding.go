package rbac

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func roleBindings() kind.Kind {
	return &kind.Of[*rbacv1.RoleBinding]{
		Version:        rbacv1.SchemeGroupVersion,
		Resource:       "rolebindings",
		Default:        func(b *rbacv1.RoleBinding) { defaultBinding(&b.RoleRef, b.Subjects) },
		Name:           check.PathSegmentName,
		Validate:       func(at check.At, b *rbacv1.RoleBinding) { validateBinding(at, b.RoleRef, b.Subjects, true) },
		ValidateUpdate: func(at check.At, b, old *rbacv1.RoleBinding) { keepRole(at, b.RoleRef, old.RoleRef) },
		CreateOnUpdate: true,
		Columns:        bindingColumns(),
		Row:            func(b *rbacv1.RoleBinding) []any { return bindingRow(&b.ObjectMeta, b.RoleRef, b.Subjects) },
	}
}

func clusterRoleBindings() kind.Kind {
	return &kind.Of[*rbacv1.ClusterRoleBinding]{
		Version:        rbacv1.SchemeGroupVersion,
		Resource:       "clusterrolebindings",
		ClusterScoped:  true,
		Default:        func(b *rbacv1.ClusterRoleBinding) { defaultBinding(&b.RoleRef, b.Subjects) },
		Name:           check.PathSegmentName,
		Validate:       func(at check.At, b *rbacv1.ClusterRoleBinding) { validateBinding(at, b.RoleRef, b.Subjects, false) },
		ValidateUpdate: func(at check.At, b, old *rbacv1.ClusterRoleBinding) { keepRole(at, b.RoleRef, old.RoleRef) },
		CreateOnUpdate: true,
		Columns:        bindingColumns(),
		Row:            func(b *rbacv1.ClusterRoleBinding) []any { return bindingRow(&b.ObjectMeta, b.RoleRef, b.Subjects) },
	}
}

func defaultBinding(role *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	kind.Fill(&role.APIGroup, rbacv1.GroupName)
	for i := range subjects {
		if s := &subjects[i]; s.Kind == rbacv1.UserKind || s.Kind == rbacv1.GroupKind {
			kind.Fill(&s.APIGroup, rbacv1.GroupName)
		}
	}
}

func validateBinding(at check.At, role rbacv1.RoleRef, subjects []rbacv1.Subject, namespaced bool) {
	check.OneOf(at.Child("roleRef", "apiGroup"), role.APIGroup, rbacv1.GroupName)
	if namespaced {
		check.OneOf(at.Child("roleRef", "kind"), role.Kind, "Role", "ClusterRole")
	} else {
		check.OneOf(at.Child("roleRef", "kind"), role.Kind, "ClusterRole")
	}
	at.Child("roleRef", "name").Needs(role.Name, check.PathSegment)
	for i, s := range subjects {
		at := at.Child("subjects").Index(i)
		at.Child("name").Present(s.Name)
		switch s.Kind {
		case rbacv1.ServiceAccountKind:
			at.Child("name").May(s.Name, check.Subdomain)
			check.OneOf(at.Child("apiGroup"), s.APIGroup, "")
			if !namespaced {
				at.Child("namespace").Present(s.Namespace)
			}
		case rbacv1.UserKind, rbacv1.GroupKind:
			check.OneOf(at.Child("apiGroup"), s.APIGroup, rbacv1.GroupName)
		default:
			at.Child("kind").NotSupported(s.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
		}
	}
}

func keepRole(at check.At, role, old rbacv1.RoleRef) {
	if role != old {
		at.Child("roleRef").Invalid(role, "cannot change roleRef")
	}
}

func bindingColumns() []table.Column {
	return []table.Column{table.Name, table.Text("Role"), table.Age, table.Wide("Users"), table.Wide("Groups"), table.Wide("ServiceAccounts")}
}

func bindingRow(binding *metav1.ObjectMeta, role rbacv1.RoleRef, subjects []rbacv1.Subject) []any {
	names := map[string][]string{}
	for _, s := range subjects {
		if s.Kind == rbacv1.ServiceAccountKind {
			s.Name = s.Namespace + "/" + s.Name
		}
		names[s.Kind] = append(names[s.Kind], s.Name)
	}
	list := func(of string) string { return strings.Join(names[of], ", ") }
	return []any{
		binding.Name, role.Kind + "/" + role.Name, binding.CreationTimestamp,
		list(rbacv1.UserKind), list(rbacv1.GroupKind), list(rbacv1.ServiceAccountKind),
	}
}
