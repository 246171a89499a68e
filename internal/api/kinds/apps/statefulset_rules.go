package apps

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func validateStatefulSet(at check.At, s *appsv1.StatefulSet) {
	at, spec := at.Child("spec"), &s.Spec
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		at.Child("podManagementPolicy").Invalid(policy, "must be 'OrderedReady' or 'Parallel'")
	}
	validateStatefulRollout(at.Child("updateStrategy"), spec.UpdateStrategy)
	retention := spec.PersistentVolumeClaimRetentionPolicy
	check.OneOf(at.Child("persistentVolumeClaimRetentionPolicy", "whenDeleted"), retention.WhenDeleted, "Retain", "Delete")
	check.OneOf(at.Child("persistentVolumeClaimRetentionPolicy", "whenScaled"), retention.WhenScaled, "Retain", "Delete")
	at.Counts(map[string]int32{"replicas": *spec.Replicas, "minReadySeconds": spec.MinReadySeconds})
	if spec.Ordinals != nil {
		check.NonNegative(at.Child("ordinals", "start"), &spec.Ordinals.Start)
	}
	if spec.Selector == nil {
		at.Child("selector").Required("")
	}
	if selector, ok := validateSelector(at, spec.Selector, "statefulset"); ok {
		podspec.ValidateSelected(at.Child("template"), &spec.Template, selector)
		podspec.ValidateTemplate(at.Child("template"), templateAsUsed(spec))
	} else {
		at.Child("selector").Invalid(spec.Selector, "")
	}
	podspec.ValidateLasting(at.Child("template"), &spec.Template, "StatefulSet")
}

// templateAsUsed is the template with what the controller puts in each pod: its host name, and a volume for each claim.
func templateAsUsed(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	t := spec.Template
	t.Spec.Hostname, t.Spec.Subdomain, t.Spec.Volumes = "", "", nil
	claimed := check.Seen[string]{}
	for _, claim := range spec.VolumeClaimTemplates {
		if !claimed.Again(claim.Name) {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
			t.Spec.Volumes = append(t.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
		}
	}
	for _, v := range spec.Template.Spec.Volumes {
		if !claimed[v.Name] {
			t.Spec.Volumes = append(t.Spec.Volumes, v)
		}
	}
	return &t
}

func validateStatefulRollout(at check.At, s appsv1.StatefulSetUpdateStrategy) {
	switch {
	case s.Type != appsv1.OnDeleteStatefulSetStrategyType && s.Type != appsv1.RollingUpdateStatefulSetStrategyType:
		at.Invalid(s, "must be 'RollingUpdate' or 'OnDelete'")
	case s.RollingUpdate == nil:
	case s.Type == appsv1.OnDeleteStatefulSetStrategyType:
		at.Child("rollingUpdate").Invalid(s.RollingUpdate, "only allowed for updateStrategy 'RollingUpdate'")
	default:
		check.NonNegative(at.Child("rollingUpdate", "partition"), s.RollingUpdate.Partition)
	}
}

func validateNewStatefulSet(at check.At, s *appsv1.StatefulSet) {
	at.Child("spec", "serviceName").May(s.Spec.ServiceName, check.Label)
	for i := range s.Spec.VolumeClaimTemplates {
		podspec.ValidateClaimSpec(at.Child("spec", "volumeClaimTemplates").Index(i).Child("spec"), &s.Spec.VolumeClaimTemplates[i].Spec)
	}
}

func validateStatefulSetUpdate(at check.At, s, old *appsv1.StatefulSet) {
	fixed := func(spec *appsv1.StatefulSetSpec) []any {
		return []any{spec.Selector, spec.VolumeClaimTemplates, spec.ServiceName, spec.PodManagementPolicy}
	}
	at.Child("spec").Frozen(fixed(&s.Spec), fixed(&old.Spec), "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', "+
		"'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
}

func validateStatefulSetStatus(at check.At, set, old *appsv1.StatefulSet) {
	at, s := at.Child("status"), &set.Status
	podspec.ValidateCounts(at, s.ObservedGeneration, s.Replicas, s.ReadyReplicas, s.AvailableReplicas,
		map[string]int32{"currentReplicas": s.CurrentReplicas, "updatedReplicas": s.UpdatedReplicas})
	validateCollisions(at, s.CollisionCount, old.Status.CollisionCount)
}

func statefulSetWarnings(s *appsv1.StatefulSet) []string {
	warnings := podspec.Warnings("spec.template.", &s.Spec.Template)
	for i := range s.Spec.VolumeClaimTemplates {
		warnings = append(warnings, podspec.ClaimWarnings(fmt.Sprintf("spec.volumeClaimTemplates[%d].spec", i), &s.Spec.VolumeClaimTemplates[i].Spec)...)
	}
	return append(warnings, check.Complaints(check.If(*s.Spec.RevisionHistoryLimit < 0,
		"spec.revisionHistoryLimit: a negative value retains all historical revisions; a value >= 0 is recommended"))...)
}
