package core

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func replicationControllers() kind.Kind {
	return &kind.Of[*corev1.ReplicationController]{
		Version:    corev1.SchemeGroupVersion,
		Resource:   "replicationcontrollers",
		ShortNames: []string{"rc"},
		Categories: []string{"all"},
		Default:    defaultReplicationController,
		Disabled:   podspec.Disabled("spec.template.spec"),
		Generation: kind.Spec[*corev1.ReplicationController],
		Validate:   validateReplicationController,
		Warnings: func(rc *corev1.ReplicationController) []string {
			return podspec.WorkloadWarnings(rc.Name, rc.Spec.Template)
		},
		Collection: rest.OrphanDependents,
		Columns:    podspec.Columns(table.Name, table.Integer("Desired"), table.Integer("Current"), table.Integer("Ready"), table.Age),
		Row: func(rc *corev1.ReplicationController) []any {
			return []any{
				rc.Name, *rc.Spec.Replicas, rc.Status.Replicas, rc.Status.ReadyReplicas, rc.CreationTimestamp,
				podspec.Names(rc.Spec.Template), podspec.Images(rc.Spec.Template), labels.FormatLabels(rc.Spec.Selector),
			}
		},
		Fields: map[string]func(*corev1.ReplicationController) string{
			"status.replicas": func(rc *corev1.ReplicationController) string { return strconv.Itoa(int(rc.Status.Replicas)) },
		},
		Status: &kind.Status[*corev1.ReplicationController]{
			Validate: validateReplicationControllerStatus,
		},
		Scale: func(rc *corev1.ReplicationController) (*int32, int32, *metav1.LabelSelector) {
			return rc.Spec.Replicas, rc.Status.Replicas, &metav1.LabelSelector{MatchLabels: rc.Spec.Selector}
		},
	}
}

func defaultReplicationController(rc *corev1.ReplicationController) {
	kind.FillPointer(&rc.Spec.Replicas, 1)
	template := rc.Spec.Template
	if template == nil {
		return
	}
	podspec.DefaultTemplate(template)
	if len(rc.Spec.Selector) == 0 {
		rc.Spec.Selector = maps.Clone(template.Labels)
	}
	if len(rc.Labels) == 0 {
		rc.Labels = maps.Clone(template.Labels)
	}
}

func validateReplicationController(at check.At, rc *corev1.ReplicationController) {
	at, spec := at.Child("spec"), &rc.Spec
	at.Counts(map[string]int32{"replicas": *spec.Replicas, "minReadySeconds": spec.MinReadySeconds})
	at.RequireSet(spec, "selector", "template")
	if spec.Template != nil {
		podspec.ValidateSelected(at.Child("template"), spec.Template, labels.SelectorFromValidatedSet(spec.Selector))
		podspec.ValidateTemplate(at.Child("template"), spec.Template)
		podspec.ValidateLasting(at.Child("template"), spec.Template, "ReplicationController")
	}
}

func validateReplicationControllerStatus(at check.At, rc, _ *corev1.ReplicationController) {
	s := &rc.Status
	podspec.ValidateCounts(at.Child("status"), s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas,
		map[string]int32{"fullyLabeledReplicas": s.FullyLabeledReplicas})
}
