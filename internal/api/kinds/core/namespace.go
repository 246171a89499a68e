package core

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func namespaces() kind.Kind {
	return &kind.Of[*corev1.Namespace]{
		Version:       corev1.SchemeGroupVersion,
		Resource:      "namespaces",
		ClusterScoped: true,
		ShortNames:    []string{"ns"},
		Default:       defaultNamespace,
		PrepareCreate: func(_ context.Context, ns *corev1.Namespace) {
			defaultNamespace(ns) // a generated name is known only now
			if !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
				ns.Spec.Finalizers = append(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
			}
		},
		PrepareUpdate: func(ns, old *corev1.Namespace) { ns.Spec.Finalizers = old.Spec.Finalizers },
		Name:          apivalidation.ValidateNamespaceName,
		Validate:      validateNamespace,
		Held:          func(ns *corev1.Namespace) bool { return len(ns.Spec.Finalizers) > 0 },
		ReturnDeleted: true,
		Columns:       []table.Column{table.Name, table.Text("Status"), table.Age},
		Row:           func(ns *corev1.Namespace) []any { return []any{ns.Name, ns.Status.Phase, ns.CreationTimestamp} },
		Fields: map[string]func(*corev1.Namespace) string{
			"status.phase": func(ns *corev1.Namespace) string { return string(ns.Status.Phase) },
		},
		Status: &kind.Status[*corev1.Namespace]{Validate: validateNamespaceStatus},
		Subresources: []kind.Subresource[*corev1.Namespace]{{
			Name:       "finalize",
			Prepare:    func(ns, old *corev1.Namespace) { ns.Status = old.Status },
			Validate:   func(at check.At, ns, _ *corev1.Namespace) { validateNamespace(at, ns) },
			Ignores:    []string{"status"},
			UpdateOnly: true,
		}},
	}
}

func defaultNamespace(ns *corev1.Namespace) {
	kind.Fill(&ns.Status.Phase, corev1.NamespaceActive)
	if ns.Name != "" {
		metav1.SetMetaDataLabel(&ns.ObjectMeta, corev1.LabelMetadataName, ns.Name)
	}
}

func validateNamespace(at check.At, ns *corev1.Namespace) {
	at = at.Child("spec", "finalizers")
	for _, name := range ns.Spec.Finalizers {
		at.Is(string(name), check.Qualified)
		at.QualifiedFinalizer(string(name))
	}
}

func validateNamespaceStatus(at check.At, ns, _ *corev1.Namespace) {
	at, phase := at.Child("status", "Phase"), ns.Status.Phase
	if ns.DeletionTimestamp == nil && phase != corev1.NamespaceActive {
		at.Invalid(phase, "may only be 'Active' if `deletionTimestamp` is empty")
	}
	if ns.DeletionTimestamp != nil && phase != corev1.NamespaceTerminating {
		at.Invalid(phase, "may only be 'Terminating' if `deletionTimestamp` is not empty")
	}
}
