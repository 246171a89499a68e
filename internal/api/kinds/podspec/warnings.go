package podspec

import (
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// WorkloadWarnings is Warnings for a workload that has spec.template, and names its pods after itself.
func WorkloadWarnings(name string, t *corev1.PodTemplateSpec) []string {
	return append(NameWarnings(name, "Pod names and hostnames"), Warnings("spec.template.", t)...)
}

// NameWarnings warns of a name that is allowed but makes a poor host name.
func NameWarnings(name, usedIn string) []string {
	if problems := check.Label(name); len(problems) > 0 {
		return []string{fmt.Sprintf("metadata.name: this is used in %s, which can result in surprising behavior; a DNS label is recommended: %v", usedIn, problems)}
	}
	return nil
}

// Warnings lists what is allowed but deprecated or likely a mistake. prefix is the template's path and a dot, or empty for a pod.
func Warnings(prefix string, t *corev1.PodTemplateSpec) []string {
	w := &warner{prefix: prefix}
	w.placement(&t.Spec)
	w.volumes(t.Spec.Volumes)
	w.lists(&t.Spec)
	w.annotations(t)
	ports := map[string][]placedPort{}
	for place, c := range Containers(&t.Spec) {
		w.container("spec."+place.String(), c)
		w.ports("spec."+place.String(), c, ports)
	}
	if *t.Spec.TerminationGracePeriodSeconds < 0 {
		w.add("spec.terminationGracePeriodSeconds", "must be >= 0; negative values are invalid and will be treated as 1")
	}
	return w.found
}

type warner struct {
	prefix string
	found  []string
}

func (w *warner) add(where, format string, args ...any) {
	w.found = append(w.found, w.prefix+where+": "+fmt.Sprintf(format, args...))
}

// RenamedNodeLabel returns the successor of a beta node label and the version that brought it, or empty strings.
func RenamedNodeLabel(key string) (successor, since string) {
	switch key {
	case "beta.kubernetes.io/arch", "beta.kubernetes.io/os":
		return strings.TrimPrefix(key, "beta."), "v1.14"
	case "failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone":
		return "topology.kubernetes.io/" + path.Base(key), "v1.17"
	case "beta.kubernetes.io/instance-type":
		return corev1.LabelInstanceTypeStable, "v1.17"
	}
	return "", ""
}

// deprecatedNodeLabel says what has become of a node label, or "" if it is not deprecated.
func deprecatedNodeLabel(key string) string {
	if successor, since := RenamedNodeLabel(key); successor != "" {
		return fmt.Sprintf("deprecated since %s; use %q instead", since, successor)
	}
	return check.If(key == "node-role.kubernetes.io/master", `use "node-role.kubernetes.io/control-plane" instead`)
}

// NodeTermWarnings warns of deprecated labels and impossible values in the node selector term at a path.
func NodeTermWarnings(where string, term corev1.NodeSelectorTerm) []string {
	w := &warner{}
	for i, r := range term.MatchExpressions {
		where := fmt.Sprintf("%s.matchExpressions[%d]", where, i)
		w.nodeLabel(where+".key", r.Key)
		for j, value := range r.Values {
			for _, problem := range check.LabelValue(value) {
				w.add(fmt.Sprintf("%s.values[%d]", where, j), "%s is invalid, %s", value, problem)
			}
		}
	}
	return w.found
}

func (w *warner) nodeLabel(where, key string) {
	if fate := deprecatedNodeLabel(key); fate != "" {
		w.add(where, "%s is %s", key, fate)
	}
}

func (w *warner) placement(spec *corev1.PodSpec) {
	const nullSelector = "a null labelSelector results in matching no pod"
	for _, key := range check.Sorted(spec.NodeSelector) {
		if fate := deprecatedNodeLabel(key); fate != "" {
			w.add("spec.nodeSelector["+key+"]", "%s", fate)
		}
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		w.nodeAffinity(spec.Affinity.NodeAffinity)
	}
	for _, term := range affinityTerms(spec.Affinity) {
		if term.LabelSelector == nil {
			w.add("spec.affinity."+term.path+".labelSelector", nullSelector)
		}
	}
	for i, spread := range spec.TopologySpreadConstraints {
		where := fmt.Sprintf("spec.topologySpreadConstraints[%d]", i)
		w.nodeLabel(where+".topologyKey", spread.TopologyKey)
		if spread.LabelSelector == nil {
			w.add(where+".labelSelector", nullSelector)
		}
	}
}

func (w *warner) nodeAffinity(a *corev1.NodeAffinity) {
	where := w.prefix + "spec.affinity.nodeAffinity."
	for i, term := range ptr.Deref(a.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms {
		w.found = append(w.found, NodeTermWarnings(fmt.Sprintf("%s%s.nodeSelectorTerms[%d]", where, required, i), term)...)
	}
	for i, term := range a.PreferredDuringSchedulingIgnoredDuringExecution {
		w.found = append(w.found, NodeTermWarnings(fmt.Sprintf("%s%s[%d].preference", where, preferred, i), term.Preference)...)
	}
}

// RetiredSource says what has become of a type of volume, or "" if it still works.
func RetiredSource(name string) string {
	switch name {
	case "gitRepo":
		return "deprecated in v1.11, and disabled by default in v1.33+"
	case "photonPersistentDisk":
		return "deprecated in v1.11, non-functional in v1.16+"
	case "scaleIO":
		return "deprecated in v1.16, non-functional in v1.22+"
	case "flocker", "storageos", "quobyte":
		return "deprecated in v1.22, non-functional in v1.25+"
	case "glusterfs":
		return "deprecated in v1.25, non-functional in v1.26+"
	case "cephfs", "rbd":
		return "deprecated in v1.28, non-functional in v1.31+"
	}
	return ""
}

func (w *warner) volumes(volumes []corev1.Volume) {
	for i := range volumes {
		v, where := &volumes[i], fmt.Sprintf("spec.volumes[%d]", i)
		for _, name := range check.SetFields(&v.VolumeSource) {
			if fate := RetiredSource(name); fate != "" {
				w.add(where+"."+strings.Replace(name, "storageos", "storageOS", 1), "%s", fate)
			}
		}
		w.found = append(w.found, overlapWarnings(v)...)
		if v.Ephemeral != nil {
			w.found = append(w.found, ClaimWarnings(w.prefix+where+".ephemeral.volumeClaimTemplate.spec", &v.Ephemeral.VolumeClaimTemplate.Spec)...)
		}
	}
}

// ClaimWarnings warns of sizes that are not whole bytes in the claim spec at a path.
func ClaimWarnings(where string, spec *corev1.PersistentVolumeClaimSpec) []string {
	w := &warner{}
	w.wholeBytes(where+".resources.requests", spec.Resources.Requests, corev1.ResourceStorage)
	w.wholeBytes(where+".resources.limits", spec.Resources.Limits, corev1.ResourceStorage)
	return w.found
}

func (w *warner) wholeBytes(where string, list corev1.ResourceList, names ...corev1.ResourceName) {
	for _, name := range names {
		if q := list[name]; q.MilliValue()%1000 != 0 {
			w.add(fmt.Sprintf("%s[%s]", where, name), "fractional byte value %q is invalid, must be an integer", &q)
		}
	}
}

func (w *warner) lists(spec *corev1.PodSpec) {
	ips, secrets := check.Seen[string]{}, check.Seen[string]{}
	for i, alias := range spec.HostAliases {
		where := fmt.Sprintf("spec.hostAliases[%d].ip", i)
		if ips.Again(alias.IP) {
			w.add(where, "duplicate ip %q", alias.IP)
		}
		w.found = append(w.found, validation.GetWarningsForIP(field.NewPath(w.prefix+where), alias.IP)...)
	}
	for i, secret := range spec.ImagePullSecrets {
		where := fmt.Sprintf("spec.imagePullSecrets[%d].name", i)
		if secrets.Again(secret.Name) {
			w.add(where, "duplicate name %q", secret.Name)
		}
		if secret.Name == "" {
			w.add(where, `invalid empty name ""`)
		}
	}
	for i, server := range ptr.Deref(spec.DNSConfig, corev1.PodDNSConfig{}).Nameservers {
		w.found = append(w.found, validation.GetWarningsForIP(field.NewPath(w.prefix+"spec.dnsConfig.nameservers").Index(i), server)...)
	}
}

func (w *warner) annotations(t *corev1.PodTemplateSpec) {
	warn := func(key, fate string) {
		if _, ok := t.Annotations[key]; ok {
			w.add("metadata.annotations["+key+"]", "%s", fate)
		}
	}
	const seccompFate = `non-functional in v1.27+; use the "seccompProfile" field instead`
	const sysctlFate = `non-functional in v1.11+; use the "sysctls" field instead`
	if len(t.Annotations) == 0 {
		return
	}
	warn("scheduler.alpha.kubernetes.io/critical-pod", `non-functional in v1.16+; use the "priorityClassName" field instead`)
	warn("security.alpha.kubernetes.io/sysctls", sysctlFate)
	warn("security.alpha.kubernetes.io/unsafe-sysctls", sysctlFate)
	if t.Spec.SecurityContext.SeccompProfile == nil {
		warn(seccompPodAnnotation, seccompFate)
	}
	for _, c := range Containers(&t.Spec) {
		own := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
		if own.SeccompProfile == nil {
			warn(seccompContainerAnnotation+c.Name, seccompFate)
		}
		// A pod has had its annotation copied into the field by now.
		if w.prefix == "" && own.AppArmorProfile != nil || own.AppArmorProfile == nil && t.Spec.SecurityContext.AppArmorProfile == nil {
			warn(AppArmorAnnotation+c.Name, `deprecated since v1.30; use the "appArmorProfile" field instead`)
		}
	}
}

func (w *warner) container(where string, c *corev1.Container) {
	w.wholeBytes(where+".resources.limits", c.Resources.Limits, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
	w.wholeBytes(where+".resources.requests", c.Resources.Requests, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
	defined := check.Seen[string]{}
	for i, env := range c.Env {
		// Building on the earlier value, as in PATH=$(PATH):/bin, is intended.
		if defined.Again(env.Name) && !strings.Contains(env.Value, "$("+env.Name+")") {
			w.add(fmt.Sprintf("%s.env[%d]", where, i), "hides previous definition of %q, which may be dropped when using apply", env.Name)
		}
	}
}

type placedPort struct {
	corev1.ContainerPort
	path string
}

// ports warns of ports that repeat an earlier one's number or name. earlier is keyed by both.
func (w *warner) ports(container string, c *corev1.Container, earlier map[string][]placedPort) {
	for i, port := range c.Ports {
		where, number := fmt.Sprintf("%s.ports[%d]", container, i), fmt.Sprintf("%d/%s", port.ContainerPort, port.Protocol)
		if port.HostIP != "" && port.HostPort == 0 {
			w.add(where, "hostIP set without hostPort: %+v", port)
		}
		for _, other := range earlier[number] {
			switch {
			case port.HostIP == other.HostIP && port.HostPort == other.HostPort:
				w.add(where, "duplicate port definition with %s", other.path)
			case port.HostPort == 0 || other.HostPort == 0:
				w.add(where, "overlapping port definition with %s", other.path)
			case port.HostPort == other.HostPort && (port.HostIP == "") != (other.HostIP == ""):
				w.add(where, "dangerously ambiguous port definition with %s", other.path)
			}
		}
		if named := earlier[port.Name]; port.Name != "" && len(named) > 0 {
			w.add(where, "duplicate port name %q with %s, services and probes that select ports by name will use %[2]s", port.Name, named[0].path)
		}
		for _, key := range []string{number, port.Name} {
			earlier[key] = append(earlier[key], placedPort{port, w.prefix + where})
		}
	}
}
