package podspec

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// ValidateTemplate checks a pod template.
func ValidateTemplate(at check.At, t *corev1.PodTemplateSpec) {
	at.Child("labels").Labels(t.Labels)
	at.Child("annotations").Annotations(t.Annotations)
	ValidateAnnotations(at.Child("annotations"), t.Annotations, &t.Spec)
	Validate(at.Child("spec"), &t.Spec, "")
	ValidateProfilesAgree(at.Child("spec"), t.Annotations, &t.Spec)
	if len(t.Spec.EphemeralContainers) > 0 {
		at.Child("spec", ephemeralList).Forbidden("ephemeral containers not allowed in pod template")
	}
}

// ValidateLasting checks the template of a controller that keeps its pods running. owner is its kind.
func ValidateLasting(at check.At, t *corev1.PodTemplateSpec, owner string) {
	check.OneOf(at.Child("spec", "restartPolicy"), t.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	if t.Spec.ActiveDeadlineSeconds != nil {
		at.Child("spec", "activeDeadlineSeconds").Forbidden("activeDeadlineSeconds in " + owner + " is not Supported")
	}
}

// ValidateSelected requires a workload's selector to choose the pods of its template. at is the template's place.
func ValidateSelected(at check.At, t *corev1.PodTemplateSpec, selector labels.Selector) {
	if !selector.Empty() && !selector.Matches(labels.Set(t.Labels)) {
		at.Child("metadata", "labels").Invalid(t.Labels, "`selector` does not match template `labels`")
	}
}

// Validate checks a spec that has had its defaults. podName is empty for a template.
func Validate(at check.At, spec *corev1.PodSpec, podName string) {
	pod := podRules{spec: spec, volumes: validateVolumes(at.Child("volumes"), spec.Volumes, podName)}
	validateResourceClaims(at.Child("resourceClaims"), spec.ResourceClaims)
	pod.validateContainers(at)
	pod.validatePodResources(at)
	check.NeedsOneOf(at.Child("restartPolicy"), spec.RestartPolicy, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	validateNetwork(at, spec)
	validatePodSecurity(at, spec)
	validatePlacement(at, spec)
	for i, gate := range spec.ReadinessGates {
		at.Child("readinessGates").Index(i).Child("conditionType").Is(string(gate.ConditionType), check.Qualified)
	}
	at.Child("serviceAccountName").May(spec.ServiceAccountName, check.Subdomain)
	check.InRange(at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 1, math.MaxInt32)
	at.Child("runtimeClassName").IfSet(spec.RuntimeClassName, check.Subdomain)
	ValidateOverhead(at.Child("overhead"), spec.Overhead)
	validateOS(at, spec)
}

// podRules is what a container's rules need to know of its pod.
type podRules struct {
	spec *corev1.PodSpec
	// volumes holds only the valid ones.
	volumes map[string]*corev1.VolumeSource
}

func validateResourceClaims(at check.At, claims []corev1.PodResourceClaim) {
	names := check.Seen[string]{}
	for i, claim := range claims {
		at := at.Index(i)
		if claim.Name != "" && names.Again(claim.Name) {
			at.Child("name").Duplicate(claim.Name)
		} else {
			at.Child("name").Needs(claim.Name, check.Label)
		}
		switch check.Count(claim.ResourceClaimName != nil, claim.ResourceClaimTemplateName != nil) {
		case 0:
			at.Invalid(claim, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`")
		case 2:
			at.Invalid(claim, "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified")
		}
		at.Child("resourceClaimName").IfSet(claim.ResourceClaimName, check.Subdomain)
		at.Child("resourceClaimTemplateName").IfSet(claim.ResourceClaimTemplateName, check.Subdomain)
	}
}

func validateNetwork(at check.At, spec *corev1.PodSpec) {
	check.OneOf(at.Child("dnsPolicy"), spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	validateDNS(at.Child("dnsConfig"), spec.DNSConfig, spec.DNSPolicy)
	at.Child("hostname").May(spec.Hostname, check.Label)
	at.Child("subdomain").May(spec.Subdomain, check.Label)
	for i, alias := range spec.HostAliases {
		at := at.Child("hostAliases").Index(i)
		at.Child("ip").IP(alias.IP)
		at.Child("hostnames").Each(alias.Hostnames, check.Subdomain)
	}
	if !spec.HostNetwork {
		return
	}
	for i, c := range spec.Containers {
		for j, port := range c.Ports {
			if port.HostPort != 0 && port.HostPort != port.ContainerPort {
				at.Child(mainList).Index(i).Child("ports").Index(j).Child("hostPort").
					Invalid(port.HostPort, "must match `containerPort` when `hostNetwork` is true")
			}
		}
	}
}

func validateDNS(at check.At, config *corev1.PodDNSConfig, policy corev1.DNSPolicy) {
	if config == nil {
		if policy == corev1.DNSNone {
			at.Required("must provide `dnsConfig` when `dnsPolicy` is None")
		}
		return
	}
	servers, searches := at.Child("nameservers"), at.Child("searches")
	if policy == corev1.DNSNone && !servers.NotEmpty(len(config.Nameservers), "must provide at least one DNS nameserver when `dnsPolicy` is None") {
		return
	}
	if len(config.Nameservers) > 3 {
		servers.Invalid(config.Nameservers, "must not have more than 3 nameservers")
	}
	for i, server := range config.Nameservers {
		servers.Index(i).IP(server)
	}
	if len(config.Searches) > 32 {
		searches.Invalid(config.Searches, "must not have more than 32 search paths")
	}
	if len(strings.Join(config.Searches, " ")) > 2048 {
		searches.Invalid(config.Searches, "must not have more than 2048 characters (including spaces) in the search list")
	}
	for i, search := range config.Searches {
		if search != "." {
			searches.Index(i).Is(strings.TrimSuffix(search, "."), validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for i, option := range config.Options {
		at.Child("options").Index(i).NotEmpty(len(option.Name), "must not be empty")
	}
}
