package core

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func validateVolume(at check.At, v *corev1.PersistentVolume) {
	at, spec := at.Child("spec"), &v.Spec
	validateCapacity(at.Child("capacity"), spec.Capacity)
	check.OneOf(at.Child("persistentVolumeReclaimPolicy"), spec.PersistentVolumeReclaimPolicy,
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	if affinity := spec.NodeAffinity; affinity != nil && affinity.Required == nil {
		at.Child("nodeAffinity", "required").Required("must specify required node constraints")
	} else if affinity != nil {
		podspec.ValidateNodeSelector(at.Child("nodeAffinity", "required"), affinity.Required)
	}
	validateVolumeSource(at, spec)
	if s := spec.ISCSI; s != nil && s.InitiatorName != nil && len(v.Name+":"+s.TargetPortal) > 64 {
		at.Child("iscsi", "targetportal").Invalid(s.TargetPortal, podspec.LongISCSIName)
	}
	if spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/" && spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		at.Child("persistentVolumeReclaimPolicy").Forbidden("may not be 'recycle' for a hostPath mount of '/'")
	}
	at.Child("storageClassName").May(spec.StorageClassName, check.Subdomain)
	check.OptionalOneOf(at.Child("volumeMode"), spec.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	if class := spec.VolumeAttributesClassName; class != nil {
		if at.Child("volumeAttributesClassName").NotEmpty(len(*class), "an empty string is disallowed") {
			at.Child("volumeAttributesClassName").Is(*class, check.Subdomain)
		}
		if spec.CSI == nil {
			at.Child("csi").Required("has to be specified when using volumeAttributesClassName")
		}
	}
}

// ValidateInlineVolume checks the PersistentVolume spec that a VolumeAttachment carries.
func ValidateInlineVolume(at check.At, spec *corev1.PersistentVolumeSpec) {
	const detail = "may not be specified in the context of inline volumes"
	at.ForbidSet(spec, detail, "claimRef", "capacity", "nodeAffinity", "storageClassName", "volumeAttributesClassName")
	if spec.CSI == nil {
		at.Child("csi").Required("has to be specified in the context of inline volumes")
	}
	if policy := spec.PersistentVolumeReclaimPolicy; policy != "" && policy != corev1.PersistentVolumeReclaimRetain {
		at.Child("persistentVolumeReclaimPolicy").Forbidden("may only be Retain in the context of inline volumes")
	}
	if mode := spec.VolumeMode; mode != nil && *mode != corev1.PersistentVolumeFilesystem {
		at.Child("volumeMode").Forbidden("may not specify volumeMode other than Filesystem in the context of inline volumes")
	}
	validateVolumeSource(at, spec)
}

func validateCapacity(at check.At, capacity corev1.ResourceList) {
	at.NotEmpty(len(capacity), "")
	if _, ok := capacity[corev1.ResourceStorage]; !ok || len(capacity) > 1 {
		at.NotSupported(capacity, "storage")
	}
	for _, name := range check.Sorted(capacity) {
		at.Key(string(name)).PositiveQuantity(capacity[name])
	}
}

func validateVolumeSource(at check.At, spec *corev1.PersistentVolumeSpec) {
	podspec.ValidateAccessModes(at.Child("accessModes"), spec.AccessModes, "")
	place, source := podspec.SoleSource(at, &spec.PersistentVolumeSource,
		"hostPath", "gcePersistentDisk", "awsElasticBlockStore", "glusterfs", "flocker", "nfs", "rbd", "quobyte", "cephfs", "iscsi", "cinder", "fc",
		"flexVolume", "azureFile", "vsphereVolume", "photonPersistentDisk", "portworxVolume", "azureDisk", "scaleIO", "local", "storageos", "csi")
	podspec.ValidateSource(place, source)
	if _, local := source.(*corev1.LocalVolumeSource); local && spec.NodeAffinity == nil {
		at.Child("nodeAffinity").Required("Local volume requires node affinity")
	}
}

func validateVolumeUpdate(at check.At, v, old *corev1.PersistentVolume) {
	source, was := v.Spec.PersistentVolumeSource.DeepCopy(), &old.Spec.PersistentVolumeSource
	if source.CSI != nil && was.CSI != nil && was.CSI.ControllerExpandSecretRef == nil {
		source.CSI.ControllerExpandSecretRef = nil // may be added later
	}
	if !check.Same(source, was) {
		at.Child("spec", "persistentvolumesource").Forbidden("spec.persistentvolumesource is immutable after creation\n" + diff.Diff(was, source))
	}
	at.Child("volumeMode").Immutable(v.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil && !sameButForRenamedLabels(v.Spec.NodeAffinity, old.Spec.NodeAffinity) {
		at.Child("nodeAffinity").Invalid(v.Spec.NodeAffinity, "field is immutable, except for updating from beta label to GA")
	}
	if old.Spec.VolumeAttributesClassName != nil && v.Spec.VolumeAttributesClassName == nil {
		at.Child("spec", "volumeAttributesClassName").Forbidden("update from non-nil value to nil is forbidden")
	}
}

func sameButForRenamedLabels(affinity, old *corev1.VolumeNodeAffinity) bool {
	if affinity == nil || affinity.Required == nil {
		return false
	}
	return slices.EqualFunc(affinity.Required.NodeSelectorTerms, old.Required.NodeSelectorTerms, func(term, was corev1.NodeSelectorTerm) bool {
		return check.Same(term.MatchFields, was.MatchFields) &&
			slices.EqualFunc(term.MatchExpressions, was.MatchExpressions, func(r, was corev1.NodeSelectorRequirement) bool {
				if successor, _ := podspec.RenamedNodeLabel(was.Key); r.Key == successor {
					r.Key = was.Key
				}
				return check.Same(r, was)
			})
	})
}

func classAnnotationWarning(obj metav1.ObjectMeta) string {
	return check.If(metav1.HasAnnotation(obj, corev1.BetaStorageClassAnnotation),
		"metadata.annotations["+corev1.BetaStorageClassAnnotation+`]: deprecated since v1.8; use "storageClassName" attribute instead`)
}

func volumeWarnings(v *corev1.PersistentVolume) []string {
	warnings := check.Complaints(classAnnotationWarning(v.ObjectMeta),
		check.If(metav1.HasAnnotation(v.ObjectMeta, corev1.MountOptionAnnotation),
			"metadata.annotations["+corev1.MountOptionAnnotation+`]: deprecated since v1.31; use "mountOptions" attribute instead`),
		check.If(v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle,
			"spec.persistentVolumeReclaimPolicy: The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning."))
	if v.Spec.NodeAffinity != nil {
		for i, term := range v.Spec.NodeAffinity.Required.NodeSelectorTerms {
			warnings = append(warnings, podspec.NodeTermWarnings(fmt.Sprintf("spec.nodeAffinity.required.nodeSelectorTerms[%d]", i), term)...)
		}
	}
	for _, name := range check.SetFields(&v.Spec.PersistentVolumeSource) {
		if fate := podspec.RetiredSource(name); fate != "" {
			warnings = append(warnings, "spec."+name+": "+fate)
		}
	}
	return warnings
}
