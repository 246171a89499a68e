package podspec

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// validateOS refuses the settings of the system that a pod does not ask for.
func validateOS(at check.At, spec *corev1.PodSpec) {
	if spec.OS == nil || !at.Child("os", "name").NotEmpty(len(spec.OS.Name), "") {
		return
	}
	var ofPod, ofContainer []string
	detail := "cannot be set for a windows pod"
	switch spec.OS.Name {
	case corev1.Linux:
		ofPod, detail = []string{"windowsOptions"}, "windows options cannot be set for a linux pod"
		ofContainer = ofPod
	case corev1.Windows:
		at.ForbidSet(spec, detail, "hostUsers", "hostPID", "hostIPC", "shareProcessNamespace")
		both := []string{"appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup"}
		ofPod = slices.Concat(both, []string{"fsGroup", "fsGroupChangePolicy", "sysctls", "supplementalGroups", "supplementalGroupsPolicy", "seLinuxChangePolicy"})
		ofContainer = slices.Concat(both, []string{"capabilities", "readOnlyRootFilesystem", "privileged", "allowPrivilegeEscalation", "procMount"})
	default:
		at.Child("os").NotSupported(spec.OS.Name, "linux", "windows")
	}
	at.Child("securityContext").ForbidSet(spec.SecurityContext, detail, ofPod...)
	for place, c := range Containers(spec) {
		if c.SecurityContext != nil {
			place.In(at).Child("securityContext").ForbidSet(c.SecurityContext, detail, ofContainer...)
		}
	}
}

func validateWindowsOptions(at check.At, o *corev1.WindowsSecurityContextOptions) {
	if o == nil {
		return
	}
	at.Child("gmsaCredentialSpecName").IfSet(o.GMSACredentialSpecName, check.Subdomain)
	at.Child("gmsaCredentialSpec").IfSet(o.GMSACredentialSpec, func(spec string) []string {
		return check.Complaints(
			check.If(spec == "", "gmsaCredentialSpec cannot be an empty string"),
			check.If(len(spec) > 64<<10, "gmsaCredentialSpec size must be under 64 KiB"))
	})
	at.Child("runAsUserName").IfSet(o.RunAsUserName, windowsAccount)
}

var (
	netBIOSDomain = check.Pattern(`^[^\\/:\*\?"<>|\.][^\\/:\*\?"<>|]{0,14}$`)
	windowsDomain = check.Pattern(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(\.[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?)*$`)
)

// windowsAccount is the format USER or DOMAIN\USER.
func windowsAccount(account string) []string {
	domain, user, hasDomain := strings.Cut(account, `\`)
	if !hasDomain {
		domain, user = "", account
	}
	switch {
	case account == "":
		return []string{"runAsUserName cannot be an empty string"}
	case strings.ContainsFunc(account, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return []string{"runAsUserName cannot contain control characters"}
	case strings.Contains(user, `\`):
		return []string{"runAsUserName cannot contain more than one backslash"}
	}
	return check.Complaints(
		check.If(len(domain) >= 256, "runAsUserName's Domain length must be under 256 characters"),
		check.If(hasDomain && !netBIOSDomain(domain) && !windowsDomain(domain), "runAsUserName's Domain doesn't match the NetBios nor the DNS format"),
		check.If(user == "", "runAsUserName's User cannot be empty"),
		check.If(len(user) > 104, "runAsUserName's User length must not be longer than 104 characters"),
		check.If(user != "" && strings.Trim(user, ". ") == "", "runAsUserName's User cannot contain only periods or spaces"),
		check.If(strings.ContainsAny(user, `"/\:;|=,+*?<>@[]`), `runAsUserName's User cannot contain the following characters: "/\:;|=,+*?<>@[]`),
	)
}

func hostProcess(o *corev1.WindowsSecurityContextOptions) *bool {
	if o == nil {
		return nil
	}
	return o.HostProcess
}

// validateHostProcess requires all of a Windows pod's containers to be host processes, or none.
func validateHostProcess(at check.At, spec *corev1.PodSpec) {
	ofPod := hostProcess(spec.SecurityContext.WindowsOptions)
	all, onHost := 0, 0
	for place, c := range Containers(spec) {
		var own *bool
		if c.SecurityContext != nil {
			own = hostProcess(c.SecurityContext.WindowsOptions)
		}
		if own != nil && ofPod != nil && *own != *ofPod {
			place.In(at).Child("securityContext", "windowsOptions", "hostProcess").
				Invalidf(*own, "pod hostProcess value must be identical if both are specified, was %v", *ofPod)
		}
		all++
		onHost += check.Count(ptr.Deref(cmp.Or(own, ofPod), false))
	}
	if onHost > 0 && onHost < all {
		at.Invalid("", "If pod contains any hostProcess containers then all containers must be HostProcess containers")
	}
	if onHost > 0 && !spec.HostNetwork {
		at.Child("hostNetwork").Invalid(false, "hostNetwork must be true if pod contains any hostProcess containers")
	}
}
