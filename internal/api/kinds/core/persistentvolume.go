package core

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func persistentVolumes() kind.Kind {
	return &kind.Of[*corev1.PersistentVolume]{
		Version:       corev1.SchemeGroupVersion,
		Resource:      "persistentvolumes",
		ClusterScoped: true,
		ShortNames:    []string{"pv"},
		Default: func(v *corev1.PersistentVolume) {
			DefaultVolumeSpec(&v.Spec)
			kind.Fill(&v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
			kind.FillPointer(&v.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
			kind.Fill(&v.Status.Phase, corev1.VolumePending)
		},
		PrepareCreate: func(_ context.Context, v *corev1.PersistentVolume) {
			v.Status.Phase, v.Status.LastPhaseTransitionTime = corev1.VolumePending, new(metav1.Now())
		},
		Validate:       validateVolume,
		ValidateUpdate: validateVolumeUpdate,
		Warnings:       volumeWarnings,
		ReturnDeleted:  true,
		Columns: []table.Column{
			table.Name, table.Text("Capacity"), table.Text("Access Modes"), table.Text("Reclaim Policy"), table.Text("Status"),
			table.Text("Claim"), table.Text("StorageClass"), table.Text("VolumeAttributesClass"), table.Text("Reason"), table.Age,
			table.Wide("VolumeMode"),
		},
		Row:    volumeRow,
		Status: &kind.Status[*corev1.PersistentVolume]{Prepare: stampPhaseChange},
	}
}

// DefaultVolumeSpec fills in a PersistentVolume's spec, which a VolumeAttachment can also carry.
func DefaultVolumeSpec(v *corev1.PersistentVolumeSpec) {
	podspec.RoundUp(v.Capacity)
	podspec.DefaultHostPath(v.HostPath)
	podspec.DefaultAzureDisk(v.AzureDisk)
	if v.ISCSI != nil {
		kind.Fill(&v.ISCSI.ISCSIInterface, "default")
	}
	if v.RBD != nil {
		podspec.DefaultRBD(&v.RBD.RBDPool, &v.RBD.RadosUser, &v.RBD.Keyring)
	}
	if v.ScaleIO != nil {
		podspec.DefaultScaleIO(&v.ScaleIO.StorageMode, &v.ScaleIO.FSType)
	}
}

// stampPhaseChange dates a change of phase, unless the writer has.
func stampPhaseChange(v, old *corev1.PersistentVolume) {
	at, was := &v.Status.LastPhaseTransitionTime, old.Status.LastPhaseTransitionTime
	if v.Status.Phase == old.Status.Phase {
		kind.Fill(at, was)
	} else if *at == nil || (*at).Equal(was) {
		*at = new(metav1.Now())
	}
}

func volumeRow(v *corev1.PersistentVolume) []any {
	claim := ""
	if ref := v.Spec.ClaimRef; ref != nil {
		claim = ref.Namespace + "/" + ref.Name
	}
	return []any{
		v.Name, v.Spec.Capacity.Storage().String(), accessModes(v.Spec.AccessModes), v.Spec.PersistentVolumeReclaimPolicy,
		phaseOrTerminating(v, string(v.Status.Phase)), claim, storageClass(v, v.Spec.StorageClassName),
		table.Optional(v.Spec.VolumeAttributesClassName, table.Unset), v.Status.Reason, v.CreationTimestamp,
		table.Optional(v.Spec.VolumeMode, table.Unset),
	}
}

func phaseOrTerminating(obj metav1.Object, phase string) string {
	if obj.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

func storageClass(obj metav1.Object, fromSpec string) string {
	if class, ok := obj.GetAnnotations()[corev1.BetaStorageClassAnnotation]; ok {
		return class
	}
	return fromSpec
}

func accessModes(modes []corev1.PersistentVolumeAccessMode) string {
	var short []string
	add := func(mode corev1.PersistentVolumeAccessMode, as string) {
		if slices.Contains(modes, mode) {
			short = append(short, as)
		}
	}
	add(corev1.ReadWriteOnce, "RWO")
	add(corev1.ReadOnlyMany, "ROX")
	add(corev1.ReadWriteMany, "RWX")
	add(corev1.ReadWriteOncePod, "RWOP")
	return strings.Join(short, ",")
}
