package apps

import (
	"context"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func daemonSets() kind.Kind {
	return &kind.Of[*appsv1.DaemonSet]{
		Version:       appsv1.SchemeGroupVersion,
		Resource:      "daemonsets",
		ShortNames:    []string{"ds"},
		Categories:    []string{"all"},
		Default:       defaultDaemonSet,
		Disabled:      podspec.Disabled("spec.template.spec"),
		PrepareCreate: func(_ context.Context, d *appsv1.DaemonSet) { setTemplateGeneration(d, max(templateGeneration(d), 1)) },
		PrepareUpdate: func(d, old *appsv1.DaemonSet) {
			setTemplateGeneration(d, templateGeneration(old)+check.Count(!check.Same(&d.Spec.Template, &old.Spec.Template)))
		},
		Generation: kind.Spec[*appsv1.DaemonSet],
		Validate:   validateDaemonSet,
		ValidateUpdate: func(at check.At, d, old *appsv1.DaemonSet) {
			at.Child("spec", "selector").Immutable(d.Spec.Selector, old.Spec.Selector)
		},
		Warnings: func(d *appsv1.DaemonSet) []string { return podspec.Warnings("spec.template.", &d.Spec.Template) },
		Columns: podspec.Columns(table.Name, table.Integer("Desired"), table.Integer("Current"), table.Integer("Ready"),
			table.Integer("Up-to-date"), table.Integer("Available"), table.Text("Node Selector"), table.Age),
		Row: func(d *appsv1.DaemonSet) []any {
			s, template := &d.Status, &d.Spec.Template
			return []any{
				d.Name, s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.NumberReady, s.UpdatedNumberScheduled, s.NumberAvailable,
				labels.FormatLabels(template.Spec.NodeSelector), d.CreationTimestamp,
				podspec.Names(template), podspec.Images(template), metav1.FormatLabelSelector(d.Spec.Selector),
			}
		},
		Status: &kind.Status[*appsv1.DaemonSet]{
			Prepare:  func(d, old *appsv1.DaemonSet) { setTemplateGeneration(d, templateGeneration(old)) },
			Validate: validateDaemonSetStatus,
		},
	}
}

func defaultDaemonSet(d *appsv1.DaemonSet) {
	podspec.DefaultTemplate(&d.Spec.Template)
	kind.FillPointer(&d.Spec.RevisionHistoryLimit, defaultRevisionHistory)
	s := &d.Spec.UpdateStrategy
	kind.Fill(&s.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if s.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		kind.FillPointer(&s.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		kind.FillPointer(&s.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
	if s.RollingUpdate != nil {
		kind.FillPointer(&s.RollingUpdate.MaxUnavailable, intstr.FromInt32(0))
		kind.FillPointer(&s.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

// templateGeneration counts the changes to a DaemonSet's template. It is zero if it cannot be read.
func templateGeneration(d *appsv1.DaemonSet) int {
	n, _ := strconv.Atoi(d.Annotations[appsv1.DeprecatedTemplateGeneration])
	return n
}

func setTemplateGeneration(d *appsv1.DaemonSet, n int) {
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.Itoa(n))
}
