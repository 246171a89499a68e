package podspec

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/podrefs"
)

func (p podRules) validateContainers(at check.At) {
	spec, names := p.spec, check.Seen[string]{}
	at.Child(mainList).NotEmpty(len(spec.Containers), "")
	hostPorts := check.Seen[string]{}
	for i := range spec.Containers {
		at, c := at.Child(mainList).Index(i), &spec.Containers[i]
		p.validateContainer(at, c, names)
		p.validateProbesAndHooks(at, c)
		validateHostPorts(at, c, hostPorts)
	}
	for i := range spec.InitContainers {
		p.validateInitContainer(at.Child(initList).Index(i), &spec.InitContainers[i], names)
	}
	targets := maps.Clone(names)
	for i := range spec.EphemeralContainers {
		at, e := at.Child(ephemeralList).Index(i), &spec.EphemeralContainers[i]
		c := (*corev1.Container)(&e.EphemeralContainerCommon)
		p.validateContainer(at, c, names)
		validateEphemeralLimits(at, c)
		if e.TargetContainerName != "" && !targets[e.TargetContainerName] {
			at.Child("targetContainerName").NotFound(e.TargetContainerName)
		}
	}
}

func (p podRules) validateInitContainer(at check.At, c *corev1.Container, names check.Seen[string]) {
	p.validateContainer(at, c, names)
	validateHostPorts(at, c, check.Seen[string]{}) // they run one at a time
	if podrefs.IsSidecar(c) {
		p.validateProbesAndHooks(at, c)
		return
	}
	at.ForbidSet(c, "may not be set for init containers without restartPolicy=Always", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
}

func validateEphemeralLimits(at check.At, c *corev1.Container) {
	const detail = "cannot be set for an Ephemeral Container"
	at.ForbidSet(c, detail, "ports", "resources", "resizePolicy", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle")
	for i := range c.VolumeMounts {
		at.Child("volumeMounts").Index(i).ForbidSet(&c.VolumeMounts[i], detail, "subPath", "subPathExpr")
	}
}

func (p podRules) validateContainer(at check.At, c *corev1.Container, names check.Seen[string]) {
	at.Child("name").Needs(c.Name, check.Label)
	at.Child("image").Present(c.Image)
	check.OneOf(at.Child("terminationMessagePolicy"), c.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	validatePorts(at.Child("ports"), c.Ports)
	validateEnv(at, c)
	p.validateMounts(at.Child("volumeMounts"), c)
	p.validateDevices(at.Child("volumeDevices"), c)
	check.OneOf(at.Child("imagePullPolicy"), c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	validateRequirements(at.Child("resources"), &c.Resources, ValidateContainerResourceName)
	p.validateClaimUses(at.Child("resources", "claims"), c.Resources.Claims)
	p.validateResizePolicy(at.Child("resizePolicy"), c.ResizePolicy)
	p.validateContainerSecurity(at.Child("securityContext"), c.SecurityContext)
	names.Unique(at.Child("name"), c.Name)
}

// ValidateProtocol checks the protocol of a port.
func ValidateProtocol(at check.At, protocol corev1.Protocol) {
	check.NeedsOneOf(at, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

func validatePorts(at check.At, ports []corev1.ContainerPort) {
	names := check.Seen[string]{}
	for i, port := range ports {
		at := at.Index(i)
		if name := at.Child("name"); port.Name != "" && name.Passes(func() { name.Is(port.Name, validation.IsValidPortName) }) {
			names.Unique(name, port.Name)
		}
		if port.ContainerPort == 0 {
			at.Child("containerPort").Required("")
		} else {
			at.Child("containerPort").Port(port.ContainerPort)
		}
		if port.HostPort != 0 {
			at.Child("hostPort").Port(port.HostPort)
		}
		ValidateProtocol(at.Child("protocol"), port.Protocol)
	}
}

func validateHostPorts(at check.At, c *corev1.Container, taken check.Seen[string]) {
	for i, port := range c.Ports {
		if port.HostPort != 0 {
			taken.Unique(at.Child("ports").Index(i).Child("hostPort"), fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
		}
	}
}

func (p podRules) validateResizePolicy(at check.At, policies []corev1.ContainerResizePolicy) {
	seen := check.Seen[corev1.ResourceName]{}
	for i, policy := range policies {
		seen.Unique(at.Index(i), policy.ResourceName)
		check.NeedsOneOf(at, policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		check.NeedsOneOf(at, policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if p.spec.RestartPolicy == corev1.RestartPolicyNever && policy.RestartPolicy != corev1.NotRequired {
			at.Invalid(policy.RestartPolicy, "must be 'NotRequired' when `restartPolicy` is 'Never'")
		}
	}
}
