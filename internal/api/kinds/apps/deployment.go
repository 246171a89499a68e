package apps

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func deployments() kind.Kind {
	return &kind.Of[*appsv1.Deployment]{
		Version:    appsv1.SchemeGroupVersion,
		Resource:   "deployments",
		ShortNames: []string{"deploy"},
		Categories: []string{"all"},
		Default:    defaultDeployment,
		Disabled:   append(podspec.Disabled("spec.template.spec"), "status.terminatingReplicas"),
		// Annotations count because the controller copies them to ReplicaSets.
		Generation: func(d *appsv1.Deployment) any { return []any{&d.Spec, d.Annotations} },
		Validate:   validateDeployment,
		ValidateUpdate: func(at check.At, d, old *appsv1.Deployment) {
			at.Child("spec", "selector").Immutable(d.Spec.Selector, old.Spec.Selector)
		},
		Warnings: func(d *appsv1.Deployment) []string { return podspec.WorkloadWarnings(d.Name, &d.Spec.Template) },
		Columns:  podspec.Columns(table.Name, table.Text("Ready"), table.Text("Up-to-date"), table.Text("Available"), table.Age),
		Row: func(d *appsv1.Deployment) []any {
			return []any{
				d.Name, fmt.Sprintf("%d/%d", d.Status.ReadyReplicas, *d.Spec.Replicas), d.Status.UpdatedReplicas, d.Status.AvailableReplicas,
				d.CreationTimestamp, podspec.Names(&d.Spec.Template), podspec.Images(&d.Spec.Template), metav1.FormatLabelSelector(d.Spec.Selector),
			}
		},
		Status: &kind.Status[*appsv1.Deployment]{
			Prepare:  func(d, old *appsv1.Deployment) { d.Labels = old.Labels },
			Validate: validateDeploymentStatus,
		},
		Scale: func(d *appsv1.Deployment) (*int32, int32, *metav1.LabelSelector) {
			return d.Spec.Replicas, d.Status.Replicas, d.Spec.Selector
		},
	}
}

func defaultDeployment(d *appsv1.Deployment) {
	podspec.DefaultTemplate(&d.Spec.Template)
	kind.FillPointer(&d.Spec.Replicas, 1)
	kind.FillPointer(&d.Spec.RevisionHistoryLimit, defaultRevisionHistory)
	kind.FillPointer(&d.Spec.ProgressDeadlineSeconds, 600)
	s := &d.Spec.Strategy
	kind.Fill(&s.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if s.Type == appsv1.RollingUpdateDeploymentStrategyType {
		kind.FillPointer(&s.RollingUpdate, appsv1.RollingUpdateDeployment{})
		kind.FillPointer(&s.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		kind.FillPointer(&s.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
}
