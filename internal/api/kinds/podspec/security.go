package podspec

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validatePodSecurity(spec check.At, s *corev1.PodSpec) {
	at, sc := spec.Child("securityContext"), s.SecurityContext
	validateID(at.Child("fsGroup"), sc.FSGroup)
	validateID(at.Child("runAsUser"), sc.RunAsUser)
	validateID(at.Child("runAsGroup"), sc.RunAsGroup)
	for i, group := range sc.SupplementalGroups {
		validateID(at.Child("supplementalGroups").Index(i), &group)
	}
	if s.HostPID && ptr.Deref(s.ShareProcessNamespace, false) {
		at.Child("shareProcessNamespace").Invalid(true, "ShareProcessNamespace and HostPID cannot both be enabled")
	}
	validateSysctls(at.Child("sysctls"), s)
	check.OptionalOneOf(at.Child("fsGroupChangePolicy"), sc.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	check.OptionalOneOf(at.Child("supplementalGroupsPolicy"), sc.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	check.OptionalOneOf(at.Child("seLinuxChangePolicy"), sc.SELinuxChangePolicy, corev1.SELinuxChangePolicyMountOption, corev1.SELinuxChangePolicyRecursive)
	validateSeccomp(at.Child("seccompProfile"), sc.SeccompProfile)
	validateAppArmor(at.Child("appArmorProfile"), sc.AppArmorProfile)
	validateWindowsOptions(at.Child("windowsOptions"), sc.WindowsOptions)
	validateHostProcess(spec, s)
	if !ptr.Deref(s.HostUsers, true) {
		validateOwnUsers(spec, s)
	}
}

func validateID(at check.At, id *int64) { check.InRange(at, id, 0, math.MaxInt32) }

// validateOwnUsers refuses what cannot work in a user namespace.
func validateOwnUsers(at check.At, spec *corev1.PodSpec) {
	const detail = "when `hostUsers` is false"
	at.ForbidSet(spec, detail, "hostNetwork")
	if spec.HostPID {
		at.Child("HostPID").Forbidden(detail)
	}
	if spec.HostIPC {
		at.Child("HostIPC").Forbidden(detail)
	}
	for place, c := range Containers(spec) {
		place.In(at).ForbidSet(c, detail, "volumeDevices")
	}
}

const sysctlPattern = `^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`

var sysctlName = check.Pattern(sysctlPattern)

func validateSysctls(at check.At, spec *corev1.PodSpec) {
	names := check.Seen[string]{}
	for i, s := range spec.SecurityContext.Sysctls {
		at := at.Index(i).Child("name")
		switch {
		case !at.Present(s.Name):
		case len(s.Name) > 253 || !sysctlName(s.Name):
			at.Invalid(s.Name, "must have at most 253 characters and match regex "+sysctlPattern)
		default:
			names.Unique(at, s.Name)
		}
		switch namespace, _, _ := sysctl.GetNamespace(s.Name); {
		case spec.HostNetwork && namespace == sysctl.NetNamespace:
			at.Invalid(s.Name, "may not be specified when 'hostNetwork' is true")
		case spec.HostIPC && namespace == sysctl.IPCNamespace:
			at.Invalid(s.Name, "may not be specified when 'hostIPC' is true")
		}
	}
}

func (p podRules) validateContainerSecurity(at check.At, sc *corev1.SecurityContext) {
	if sc == nil {
		return
	}
	validateID(at.Child("runAsUser"), sc.RunAsUser)
	validateID(at.Child("runAsGroup"), sc.RunAsGroup)
	check.OptionalOneOf(at.Child("procMount"), sc.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if ptr.Deref(sc.ProcMount, "") == corev1.UnmaskedProcMount && ptr.Deref(p.spec.HostUsers, true) {
		at.Child("procMount").Invalid(sc.ProcMount, "`hostUsers` must be false to use `Unmasked`")
	}
	validateSeccomp(at.Child("seccompProfile"), sc.SeccompProfile)
	if !ptr.Deref(sc.AllowPrivilegeEscalation, true) {
		if ptr.Deref(sc.Privileged, false) {
			at.Invalid(sc, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
		}
		if sc.Capabilities != nil && slices.Contains(sc.Capabilities.Add, "CAP_SYS_ADMIN") {
			at.Invalid(sc, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN")
		}
	}
	validateWindowsOptions(at.Child("windowsOptions"), sc.WindowsOptions)
	validateAppArmor(at.Child("appArmorProfile"), sc.AppArmorProfile)
}

func validateSeccomp(at check.At, p *corev1.SeccompProfile) {
	if p == nil {
		return
	}
	if at.Child("type").NotEmpty(len(p.Type), "type is required when seccompProfile is set") {
		check.OneOf(at.Child("type"), p.Type, corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)
	}
	switch file, local := at.Child("localhostProfile"), p.Type == corev1.SeccompProfileTypeLocalhost; {
	case local && p.LocalhostProfile == nil:
		file.Required("must be set when seccomp type is Localhost")
	case local:
		descendingPath(file, *p.LocalhostProfile)
	case p.LocalhostProfile != nil:
		file.Invalid(p, "can only be set when seccomp type is Localhost")
	}
}

func validateAppArmor(at check.At, p *corev1.AppArmorProfile) {
	if p == nil || !at.Child("type").NotEmpty(len(p.Type), "type is required when appArmorProfile is set") {
		return
	}
	file, name := at.Child("localhostProfile"), ptr.Deref(p.LocalhostProfile, "")
	switch {
	case !check.OneOf(at.Child("type"), p.Type,
		corev1.AppArmorProfileTypeLocalhost, corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined):
	case p.Type != corev1.AppArmorProfileTypeLocalhost:
		if p.LocalhostProfile != nil {
			file.Invalid(name, "can only be set when AppArmor type is Localhost")
		}
	case name != strings.TrimSpace(name):
		file.Invalid(name, "must not be padded with whitespace")
	default:
		file.NotEmpty(len(name), "must be set when AppArmor type is Localhost")
		file.MaxBytes(len(name), 4095)
	}
}
