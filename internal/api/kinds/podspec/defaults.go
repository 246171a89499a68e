// Package podspec holds the defaults, rules and warnings of a pod's spec, for
// pods and for every kind that carries a template of one.
package podspec

import (
	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// DefaultTemplate fills in a pod template.
func DefaultTemplate(t *corev1.PodTemplateSpec) { Default(&t.Spec) }

// Default fills in what pods and templates have in common.
func Default(spec *corev1.PodSpec) {
	kind.Fill(&spec.DNSPolicy, corev1.DNSClusterFirst)
	kind.Fill(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	kind.Fill(&spec.SchedulerName, corev1.DefaultSchedulerName)
	kind.FillPointer(&spec.SecurityContext, corev1.PodSecurityContext{})
	kind.FillPointer(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	kind.Fill(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
	for _, c := range Containers(spec) {
		defaultContainer(c)
	}
	RoundUp(spec.Overhead)
	if spec.Resources != nil {
		RoundUp(spec.Resources.Limits, spec.Resources.Requests)
	}
}

// RoundUp rounds quantities up to thousandths.
func RoundUp(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, q := range list {
			q.RoundUp(resource.Milli)
			list[name] = q
		}
	}
}

func defaultContainer(c *corev1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = pullPolicy(c.Image)
	}
	kind.Fill(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	kind.Fill(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range c.Ports {
		kind.Fill(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, env := range c.Env {
		if env.ValueFrom != nil {
			defaultFieldRef(env.ValueFrom.FieldRef)
		}
	}
	RoundUp(c.Resources.Limits, c.Resources.Requests)
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if probe != nil {
			defaultProbe(probe)
		}
	}
	for _, hook := range hooks(c) {
		defaultHTTPGet(hook.HTTPGet)
	}
}

// pullPolicy is Always for an image that is, or implies, the tag "latest".
func pullPolicy(image string) corev1.PullPolicy {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return corev1.PullIfNotPresent
	}
	if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok && tagged.Tag() == "latest" {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultProbe(p *corev1.Probe) {
	kind.Fill(&p.TimeoutSeconds, 1)
	kind.Fill(&p.PeriodSeconds, 10)
	kind.Fill(&p.SuccessThreshold, 1)
	kind.Fill(&p.FailureThreshold, 3)
	defaultHTTPGet(p.HTTPGet)
	if p.GRPC != nil {
		kind.FillPointer(&p.GRPC.Service, "")
	}
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		kind.Fill(&get.Path, "/")
		kind.Fill(&get.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		kind.Fill(&ref.APIVersion, "v1")
	}
}

func defaultVolume(v *corev1.VolumeSource) {
	if *v == (corev1.VolumeSource{}) {
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	defaultFileVolume(v)
	DefaultHostPath(v.HostPath)
	DefaultAzureDisk(v.AzureDisk)
	if v.ISCSI != nil {
		kind.Fill(&v.ISCSI.ISCSIInterface, "default")
	}
	if v.RBD != nil {
		DefaultRBD(&v.RBD.RBDPool, &v.RBD.RadosUser, &v.RBD.Keyring)
	}
	if v.ScaleIO != nil {
		DefaultScaleIO(&v.ScaleIO.StorageMode, &v.ScaleIO.FSType)
	}
	if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
		DefaultClaimSpec(&v.Ephemeral.VolumeClaimTemplate.Spec)
	}
}

func defaultFileVolume(v *corev1.VolumeSource) {
	if v.Secret != nil {
		kind.FillPointer(&v.Secret.DefaultMode, corev1.SecretVolumeSourceDefaultMode)
	}
	if v.ConfigMap != nil {
		kind.FillPointer(&v.ConfigMap.DefaultMode, corev1.ConfigMapVolumeSourceDefaultMode)
	}
	if v.DownwardAPI != nil {
		kind.FillPointer(&v.DownwardAPI.DefaultMode, corev1.DownwardAPIVolumeSourceDefaultMode)
		defaultDownwardFiles(v.DownwardAPI.Items)
	}
	if v.Projected == nil {
		return
	}
	kind.FillPointer(&v.Projected.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode)
	for _, source := range v.Projected.Sources {
		if source.DownwardAPI != nil {
			defaultDownwardFiles(source.DownwardAPI.Items)
		}
		if source.ServiceAccountToken != nil {
			kind.FillPointer(&source.ServiceAccountToken.ExpirationSeconds, 3600)
		}
	}
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		defaultFieldRef(file.FieldRef)
	}
}

// DefaultHostPath fills in a source that may be nil.
func DefaultHostPath(v *corev1.HostPathVolumeSource) {
	if v != nil {
		kind.FillPointer(&v.Type, corev1.HostPathUnset)
	}
}

// DefaultAzureDisk fills in a source that may be nil.
func DefaultAzureDisk(v *corev1.AzureDiskVolumeSource) {
	if v != nil {
		kind.FillPointer(&v.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		kind.FillPointer(&v.Kind, corev1.AzureSharedBlobDisk)
		kind.FillPointer(&v.FSType, "ext4")
		kind.FillPointer(&v.ReadOnly, false)
	}
}

// DefaultRBD fills in the fields that the inline and the persistent source share.
func DefaultRBD(pool, user, keyring *string) {
	kind.Fill(pool, "rbd")
	kind.Fill(user, "admin")
	kind.Fill(keyring, "/etc/ceph/keyring")
}

// DefaultScaleIO fills in the fields that the inline and the persistent source share.
func DefaultScaleIO(storageMode, fsType *string) {
	kind.Fill(storageMode, "ThinProvisioned")
	kind.Fill(fsType, "xfs")
}

// DefaultClaim fills in a PersistentVolumeClaim or a StatefulSet's template of one.
func DefaultClaim(claim *corev1.PersistentVolumeClaim) {
	DefaultClaimSpec(&claim.Spec)
	kind.Fill(&claim.Status.Phase, corev1.ClaimPending)
	RoundUp(claim.Status.Capacity, claim.Status.AllocatedResources)
}

// DefaultClaimSpec fills in a claim's spec.
func DefaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	kind.FillPointer(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	RoundUp(spec.Resources.Limits, spec.Resources.Requests)
}
