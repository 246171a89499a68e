package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func replicaSets() kind.Kind {
	return &kind.Of[*appsv1.ReplicaSet]{
		Version:    appsv1.SchemeGroupVersion,
		Resource:   "replicasets",
		ShortNames: []string{"rs"},
		Categories: []string{"all"},
		Default: func(r *appsv1.ReplicaSet) {
			podspec.DefaultTemplate(&r.Spec.Template)
			kind.FillPointer(&r.Spec.Replicas, 1)
		},
		Disabled:   append(podspec.Disabled("spec.template.spec"), "status.terminatingReplicas"),
		Generation: kind.Spec[*appsv1.ReplicaSet],
		Validate:   validateReplicaSet,
		ValidateUpdate: func(at check.At, r, old *appsv1.ReplicaSet) {
			at.Child("spec", "selector").Immutable(r.Spec.Selector, old.Spec.Selector)
		},
		Warnings: func(r *appsv1.ReplicaSet) []string { return podspec.WorkloadWarnings(r.Name, &r.Spec.Template) },
		Columns:  podspec.Columns(table.Name, table.Integer("Desired"), table.Integer("Current"), table.Integer("Ready"), table.Age),
		Row: func(r *appsv1.ReplicaSet) []any {
			return []any{
				r.Name, *r.Spec.Replicas, r.Status.Replicas, r.Status.ReadyReplicas, r.CreationTimestamp,
				podspec.Names(&r.Spec.Template), podspec.Images(&r.Spec.Template), metav1.FormatLabelSelector(r.Spec.Selector),
			}
		},
		Status: &kind.Status[*appsv1.ReplicaSet]{
			Validate: validateReplicaSetStatus,
		},
		Scale: func(r *appsv1.ReplicaSet) (*int32, int32, *metav1.LabelSelector) {
			return r.Spec.Replicas, r.Status.Replicas, r.Spec.Selector
		},
	}
}
