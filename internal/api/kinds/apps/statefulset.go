package apps

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func statefulSets() kind.Kind {
	return &kind.Of[*appsv1.StatefulSet]{
		Version:        appsv1.SchemeGroupVersion,
		Resource:       "statefulsets",
		ShortNames:     []string{"sts"},
		Categories:     []string{"all"},
		Default:        defaultStatefulSet,
		Disabled:       append(podspec.Disabled("spec.template.spec"), "spec.updateStrategy.rollingUpdate.maxUnavailable"),
		Generation:     kind.Spec[*appsv1.StatefulSet],
		Name:           apivalidation.NameIsDNSLabel,
		Validate:       validateStatefulSet,
		ValidateCreate: validateNewStatefulSet,
		ValidateUpdate: validateStatefulSetUpdate,
		Warnings:       statefulSetWarnings,
		Columns:        []table.Column{table.Name, table.Text("Ready"), table.Age, table.Wide("Containers"), table.Wide("Images")},
		Row: func(s *appsv1.StatefulSet) []any {
			return []any{
				s.Name, fmt.Sprintf("%d/%d", s.Status.ReadyReplicas, *s.Spec.Replicas), s.CreationTimestamp,
				podspec.Names(&s.Spec.Template), podspec.Images(&s.Spec.Template),
			}
		},
		Status: &kind.Status[*appsv1.StatefulSet]{
			Validate: validateStatefulSetStatus,
		},
		Scale: func(s *appsv1.StatefulSet) (*int32, int32, *metav1.LabelSelector) {
			return s.Spec.Replicas, s.Status.Replicas, s.Spec.Selector
		},
	}
}

func defaultStatefulSet(s *appsv1.StatefulSet) {
	spec := &s.Spec
	podspec.DefaultTemplate(&spec.Template)
	kind.FillPointer(&spec.Replicas, 1)
	kind.FillPointer(&spec.RevisionHistoryLimit, defaultRevisionHistory)
	kind.Fill(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	update := &spec.UpdateStrategy
	if update.Type == "" {
		update.Type = appsv1.RollingUpdateStatefulSetStrategyType
		kind.FillPointer(&update.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if update.RollingUpdate != nil {
		kind.FillPointer(&update.RollingUpdate.Partition, 0)
	}
	kind.FillPointer(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	kind.Fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	kind.Fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.APIVersion, claim.Kind = "v1", "PersistentVolumeClaim"
		podspec.DefaultClaim(claim)
	}
}
