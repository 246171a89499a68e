package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validateClaimTemplate(at check.At, t *corev1.PersistentVolumeClaimTemplate) {
	if t == nil {
		at.Required("")
		return
	}
	ValidateTemplateMetadata(at.Child("metadata"), &t.ObjectMeta)
	ValidateClaimSpec(at.Child("spec"), &t.Spec)
}

// ValidateTemplateMetadata allows a template of a claim labels and annotations only.
func ValidateTemplateMetadata(at check.At, m *metav1.ObjectMeta) {
	at.Child("annotations").Annotations(m.Annotations)
	at.Child("labels").Labels(m.Labels)
	for _, name := range check.SetFields(m) {
		if name != "annotations" && name != "labels" {
			at.Child(name).Forbidden("cannot be set")
		}
	}
}

// ValidateClaimSpec checks the spec of a PersistentVolumeClaim or of a template of one.
func ValidateClaimSpec(at check.At, spec *corev1.PersistentVolumeClaimSpec) {
	ValidateAccessModes(at.Child("accessModes"), spec.AccessModes, "at least 1 access mode is required")
	at.Child("selector").Selector(spec.Selector)
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; !ok {
		at.Child("resources").Key("storage").Required("")
	} else {
		at.Child("resources").Key("storage").PositiveQuantity(size)
	}
	at.Child("storageClassName").May(ptr.Deref(spec.StorageClassName, ""), check.Subdomain)
	check.OptionalOneOf(at.Child("volumeMode"), spec.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	at.Child("volumeAttributesClassName").May(ptr.Deref(spec.VolumeAttributesClassName, ""), check.Subdomain)
	source, ref := spec.DataSource, spec.DataSourceRef
	if source != nil {
		validateDataSource(at.Child("dataSource"), *source)
	}
	if ref == nil {
		return
	}
	local, namespace := corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}, ptr.Deref(ref.Namespace, "")
	validateDataSource(at.Child("dataSourceRef"), local)
	at.Child("dataSourceRef", "namespace").May(namespace, check.Label)
	if source != nil && namespace != "" {
		at.Invalid(at.Child("dataSource").Path.String(), "may not be specified when dataSourceRef.namespace is specified")
	} else if source != nil && !check.Same(*source, local) {
		at.Invalid(at.Child("dataSource").Path.String(), "must match dataSourceRef")
	}
}

func validateDataSource(at check.At, source corev1.TypedLocalObjectReference) {
	at.RequireSet(&source, "name", "kind")
	group := ptr.Deref(source.APIGroup, "")
	if group == "" && source.Kind != "PersistentVolumeClaim" {
		at.Invalid(source.Kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup")
	}
	at.Child("apiGroup").May(group, check.Subdomain)
}

// ValidateAccessModes checks the modes of a claim or a volume. missing is the detail given if there are none.
func ValidateAccessModes(at check.At, modes []corev1.PersistentVolumeAccessMode, missing string) {
	at.NotEmpty(len(modes), missing)
	shared := false
	for _, mode := range modes {
		known := check.OneOf(at, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
		shared = shared || known && mode != corev1.ReadWriteOncePod
	}
	if shared && slices.Contains(modes, corev1.ReadWriteOncePod) {
		at.Forbidden("may not use ReadWriteOncePod with other access modes")
	}
}
