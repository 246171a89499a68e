package podspec

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/agent/lifecycle"
)

func podSecurity(pod *v1.Pod) *v1.PodSecurityContext {
	return cmp.Or(pod.Spec.SecurityContext, &v1.PodSecurityContext{})
}

// Security is a container's security context, with what it inherits from the pod's.
func Security(pod *v1.Pod, c *v1.Container) v1.SecurityContext {
	own, shared := ptr.Deref(c.SecurityContext, v1.SecurityContext{}), podSecurity(pod)
	own.RunAsUser = cmp.Or(own.RunAsUser, shared.RunAsUser)
	own.RunAsGroup = cmp.Or(own.RunAsGroup, shared.RunAsGroup)
	own.RunAsNonRoot = cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot)
	own.SeccompProfile = cmp.Or(own.SeccompProfile, shared.SeccompProfile)
	return own
}

// checkNonRoot enforces runAsNonRoot.
func checkNonRoot(pod *v1.Pod, c *v1.Container, image *cri.Image) error {
	security := Security(pod, c)
	where := fmt.Sprintf("(pod: %q, container: %s)", lifecycle.Describe(pod), c.Name)
	switch {
	case !ptr.Deref(security.RunAsNonRoot, false):
	case security.RunAsUser != nil:
		if *security.RunAsUser == 0 {
			return fmt.Errorf("container's runAsUser breaks non-root policy %s", where)
		}
	case image.Uid == nil && image.Username != "":
		return fmt.Errorf("container has runAsNonRoot and image has non-numeric user (%s), cannot verify user is non-root %s", image.Username, where)
	case image.Uid.GetValue() == 0:
		return fmt.Errorf("container has runAsNonRoot and image will run as root %s", where)
	}
	return nil
}

func securityContext(pod *v1.Pod, c *v1.Container, node Node) *cri.LinuxContainerSecurityContext {
	security, shared := Security(pod, c), podSecurity(pod)
	context := &cri.LinuxContainerSecurityContext{
		NamespaceOptions:   namespaces(pod),
		Privileged:         ptr.Deref(security.Privileged, false),
		ReadonlyRootfs:     ptr.Deref(security.ReadOnlyRootFilesystem, false),
		NoNewPrivs:         !ptr.Deref(security.AllowPrivilegeEscalation, true),
		RunAsUser:          int64Value(security.RunAsUser),
		RunAsGroup:         int64Value(security.RunAsGroup),
		SupplementalGroups: shared.SupplementalGroups,
		Seccomp:            seccomp(security.SeccompProfile, node.SeccompProfiles),
	}
	if shared.FSGroup != nil {
		context.SupplementalGroups = slices.Concat([]int64{*shared.FSGroup}, shared.SupplementalGroups)
	}
	if ptr.Deref(shared.SupplementalGroupsPolicy, "") == v1.SupplementalGroupsPolicyStrict {
		context.SupplementalGroupsPolicy = cri.SupplementalGroupsPolicy_Strict
	}
	if caps := security.Capabilities; caps != nil {
		context.Capabilities = &cri.Capability{AddCapabilities: capabilityNames(caps.Add), DropCapabilities: capabilityNames(caps.Drop)}
	}
	if ptr.Deref(security.ProcMount, "") != v1.UnmaskedProcMount {
		context.MaskedPaths = []string{
			"/proc/asound", "/proc/acpi", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/timer_list",
			"/proc/timer_stats", "/proc/sched_debug", "/proc/scsi", "/sys/firmware", "/sys/devices/virtual/powercap",
		}
		context.ReadonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	}
	return context
}

func int64Value(n *int64) *cri.Int64Value {
	if n == nil {
		return nil
	}
	return &cri.Int64Value{Value: *n}
}

func capabilityNames(caps []v1.Capability) (names []string) {
	for _, capability := range caps {
		names = append(names, string(capability))
	}
	return names
}

func seccomp(profile *v1.SeccompProfile, dir string) *cri.SecurityProfile {
	switch {
	case profile == nil || profile.Type == v1.SeccompProfileTypeUnconfined:
		return &cri.SecurityProfile{ProfileType: cri.SecurityProfile_Unconfined}
	case profile.Type == v1.SeccompProfileTypeLocalhost:
		return &cri.SecurityProfile{ProfileType: cri.SecurityProfile_Localhost, LocalhostRef: path.Join(dir, ptr.Deref(profile.LocalhostProfile, ""))}
	}
	return &cri.SecurityProfile{ProfileType: cri.SecurityProfile_RuntimeDefault}
}

// CheckSysctls allows only the settings that cannot affect other pods or the node,
// and those that the node allows anyway.
func CheckSysctls(pod *v1.Pod, unsafe []string) error {
	for _, setting := range podSecurity(pod).Sysctls {
		name := sysctl.NormalizeName(setting.Name)
		allowed := slices.ContainsFunc(unsafe, func(pattern string) bool {
			prefix, open := strings.CutSuffix(sysctl.NormalizeName(pattern), "*")
			return name == prefix || open && strings.HasPrefix(name, prefix)
		})
		switch namespace, _, _ := sysctl.GetNamespace(name); {
		case !safeSysctl(name) && (!allowed || namespace == sysctl.UnknownNamespace):
			return fmt.Errorf("forbidden sysctl: %q not allowlisted", name)
		case namespace == sysctl.IPCNamespace && pod.Spec.HostIPC, namespace == sysctl.NetNamespace && pod.Spec.HostNetwork:
			return fmt.Errorf("forbidden sysctl: %q not allowed with host %s enabled", name, namespace)
		}
	}
	return nil
}

func safeSysctl(name string) bool {
	switch name {
	case "kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports",
		"net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_syncookies",
		"net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes",
		"net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem":
		return true
	}
	return false
}
