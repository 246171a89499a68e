package core

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func podTemplates() kind.Kind {
	return &kind.Of[*corev1.PodTemplate]{
		Version:       corev1.SchemeGroupVersion,
		Resource:      "podtemplates",
		Default:       func(t *corev1.PodTemplate) { podspec.DefaultTemplate(&t.Template) },
		Disabled:      podspec.Disabled("template.spec"),
		Generation:    func(t *corev1.PodTemplate) any { return &t.Template },
		Validate:      func(at check.At, t *corev1.PodTemplate) { podspec.ValidateTemplate(at.Child("template"), &t.Template) },
		Warnings:      func(t *corev1.PodTemplate) []string { return podspec.Warnings("template.", &t.Template) },
		ReturnDeleted: true,
		Columns:       []table.Column{table.Name, table.Text("Containers"), table.Text("Images"), table.Text("Pod Labels")},
		Row: func(t *corev1.PodTemplate) []any {
			return []any{t.Name, podspec.Names(&t.Template), podspec.Images(&t.Template), labels.FormatLabels(t.Template.Labels)}
		},
	}
}
