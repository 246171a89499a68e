package core

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func serviceAccounts() kind.Kind {
	return &kind.Of[*corev1.ServiceAccount]{
		Version:       corev1.SchemeGroupVersion,
		Resource:      "serviceaccounts",
		ShortNames:    []string{"sa"},
		PrepareCreate: func(_ context.Context, a *corev1.ServiceAccount) { keepSecretNames(a) },
		PrepareUpdate: func(a, _ *corev1.ServiceAccount) { keepSecretNames(a) },
		Warnings: func(a *corev1.ServiceAccount) []string {
			const annotation = "kubernetes.io/enforce-mountable-secrets"
			if _, ok := a.Annotations[annotation]; !ok {
				return nil
			}
			return []string{"metadata.annotations[" + annotation + "]: deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets"}
		},
		ReturnDeleted: true,
		Columns:       []table.Column{table.Name, table.Text("Secrets"), table.Age},
		Row:           func(a *corev1.ServiceAccount) []any { return []any{a.Name, len(a.Secrets), a.CreationTimestamp} },
	}
}

// keepSecretNames reduces each reference to a name, so that none can point into another namespace.
func keepSecretNames(a *corev1.ServiceAccount) {
	for i, secret := range a.Secrets {
		a.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
	}
}
