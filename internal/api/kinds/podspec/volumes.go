package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// validateVolumes returns the valid volumes by name.
func validateVolumes(at check.At, volumes []corev1.Volume, podName string) map[string]*corev1.VolumeSource {
	valid, ownClaims := map[string]*corev1.VolumeSource{}, map[string]bool{}
	for _, v := range volumes {
		if v.Ephemeral != nil && podName != "" {
			ownClaims[podName+"-"+v.Name] = true
		}
	}
	for i := range volumes {
		at, v := at.Index(i), &volumes[i]
		if at.Passes(func() {
			validateVolume(at, v, podName)
			at.Child("name").Needs(v.Name, check.Label)
			if valid[v.Name] != nil {
				at.Child("name").Duplicate(v.Name)
			}
		}) {
			valid[v.Name] = &v.VolumeSource
		}
		if claim := v.PersistentVolumeClaim; claim != nil && ownClaims[claim.ClaimName] {
			at.Child("persistentVolumeClaim", "claimName").Invalid(claim.ClaimName, "must not reference a PVC that gets created for an ephemeral volume")
		}
	}
	return valid
}

func validateVolume(volume check.At, v *corev1.Volume, podName string) {
	at, source := SoleSource(volume, &v.VolumeSource,
		"emptyDir", "hostPath", "gitRepo", "gcePersistentDisk", "awsElasticBlockStore", "secret", "nfs", "iscsi", "glusterfs", "flocker",
		"persistentVolumeClaim", "rbd", "cinder", "cephfs", "quobyte", "downwardAPI", "fc", "flexVolume", "configMap", "azureFile",
		"vsphereVolume", "photonPersistentDisk", "portworxVolume", "azureDisk", "storageos", "projected", "scaleIO", "csi", "ephemeral")
	switch s := source.(type) {
	case *corev1.EmptyDirVolumeSource:
		if s.SizeLimit != nil && s.SizeLimit.Sign() < 0 {
			at.Child("sizeLimit").Forbidden("SizeLimit field must be a valid resource quantity")
		}
	case *corev1.SecretVolumeSource:
		at.Child("secretName").Present(s.SecretName)
		validateMode(at.Child("defaultMode"), s.DefaultMode)
		validateKeyFiles(at, s.Items)
	case *corev1.ConfigMapVolumeSource:
		at.Child("name").Present(s.Name)
		validateMode(at.Child("defaultMode"), s.DefaultMode)
		validateKeyFiles(at, s.Items)
	case *corev1.DownwardAPIVolumeSource:
		validateMode(at.Child("defaultMode"), s.DefaultMode)
		validateDownwardFiles(at, s.Items)
	case *corev1.ProjectedVolumeSource:
		validateProjected(at, s)
	case *corev1.PersistentVolumeClaimVolumeSource:
		at.Child("claimName").Present(s.ClaimName)
	case *corev1.EphemeralVolumeSource:
		validateClaimTemplate(at.Child("volumeClaimTemplate"), s.VolumeClaimTemplate)
		if claim := podName + "-" + v.Name; podName != "" && v.Name != "" {
			for _, problem := range check.Subdomain(claim) {
				volume.Child("name").Invalidf(v.Name, "PVC name %q: %s", claim, problem)
			}
		}
	case *corev1.ISCSIVolumeSource:
		ValidateSource(at, s)
		if s.InitiatorName != nil && len(v.Name+":"+s.TargetPortal) > 64 {
			volume.Child("name").Invalid(v.Name, LongISCSIName)
		}
	default:
		ValidateSource(at, s)
	}
}

// SoleSource returns the place and the value of the one volume source that is set. If there are
// several, it takes the earliest in order and refuses the others. The value is nil if there is none.
func SoleSource(at check.At, sources any, order ...string) (check.At, any) {
	set := check.SetFields(sources)
	if !at.NotEmpty(len(set), "must specify a volume type") {
		return at, nil
	}
	slices.SortStableFunc(set, func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) })
	for _, extra := range set[1:] {
		at.Child(strings.Replace(extra, "cephfs", "cephFS", 1)).Forbidden("may not specify more than 1 volume type")
	}
	name := set[0]
	if name == "gcePersistentDisk" {
		name = "persistentDisk"
	}
	return at.Child(name), check.Field(sources, set[0])
}

func validateMode(at check.At, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		at.Invalid(*mode, "must be a number between 0 and 0777 (octal), both inclusive")
	}
}

func validateFile(at check.At, name string, mode *int32) {
	at.Child("path").Present(name)
	filePath(at.Child("path"), name)
	validateMode(at.Child("mode"), mode)
}

func validateKeyFiles(at check.At, items []corev1.KeyToPath) {
	for i, item := range items {
		at := at.Child("items").Index(i)
		at.Child("key").Present(item.Key)
		validateFile(at, item.Path, item.Mode)
	}
}

// validateDownwardFiles names fields without their item's index, as upstream does.
func validateDownwardFiles(at check.At, files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		validateFile(at, file.Path, file.Mode)
		switch {
		case file.FieldRef != nil:
			validateFieldRef(at.Child("fieldRef"), file.FieldRef,
				"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid")
			if file.ResourceFieldRef != nil {
				at.Invalid("resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
			}
		case file.ResourceFieldRef != nil:
			validateResourceFieldRef(at.Child("resourceFieldRef"), file.ResourceFieldRef, true)
		default:
			at.Required("one of fieldRef and resourceFieldRef is required")
		}
	}
}

func validateProjected(volume check.At, v *corev1.ProjectedVolumeSource) {
	validateMode(volume.Child("defaultMode"), v.DefaultMode)
	paths := check.Seen[string]{}
	claim := func(owner, file string) {
		if file != "" && paths.Again(file) {
			volume.Invalid(owner, "conflicting duplicate paths")
		}
	}
	validateKeys := func(at check.At, name string, items []corev1.KeyToPath) {
		at.Child("name").Present(name)
		validateKeyFiles(at, items)
		for _, item := range items {
			claim(name, item.Path)
		}
	}
	for i, source := range v.Sources {
		at := volume.Child("sources").Index(i)
		if s := source.Secret; s != nil {
			validateKeys(at.Child("secret"), s.Name, s.Items)
		}
		if s := source.ConfigMap; s != nil {
			validateKeys(at.Child("configMap"), s.Name, s.Items)
		}
		if s := source.DownwardAPI; s != nil {
			validateDownwardFiles(at.Child("downwardAPI"), s.Items)
			for _, item := range s.Items {
				claim(item.Path, item.Path)
			}
		}
		if s := source.ServiceAccountToken; s != nil {
			at.Child("serviceAccountToken", "expirationSeconds").TokenLifetime(s.ExpirationSeconds)
			volume.Child("path").Present(s.Path)
			filePath(volume.Child("path"), s.Path)
		}
		if len(check.SetFields(&source)) > 1 {
			at.Forbidden("may not specify more than 1 volume type per source")
		}
	}
}
