package core

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/kubectl/pkg/util/qos"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
	"github.com/coracle/coracle/internal/podrefs"
)

func validateEphemeralContainers(at check.At, pod, old *corev1.Pod) {
	validatePod(at, pod)
	if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static {
		at.Child("").Forbidden("static pods do not support ephemeral containers")
		return
	}
	at, now := at.Child("spec", "ephemeralContainers"), pod.Spec.EphemeralContainers
	for _, was := range old.Spec.EphemeralContainers {
		i := slices.IndexFunc(now, func(c corev1.EphemeralContainer) bool { return c.Name == was.Name })
		if i < 0 {
			at.Forbidden(fmt.Sprintf("existing ephemeral containers %q may not be removed\n", was.Name))
		} else if !check.Same(now[i], was) {
			at.Forbidden(fmt.Sprintf("existing ephemeral containers %q may not be changed\n%v", was.Name, diff.Diff(was, now[i])))
		}
	}
}

func validateResize(at check.At, pod, old *corev1.Pod) {
	validatePod(at, pod)
	spec := at.Child("spec")
	switch _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; {
	case static:
		at.Child("").Forbidden("static pods cannot be resized")
		return
	case old.Spec.OS != nil && old.Spec.OS.Name == corev1.Windows:
		at.Child("").Forbidden("windows pods cannot be resized")
		return
	case old.Spec.Resources != nil || pod.Spec.Resources != nil:
		at.Child("").Forbidden("pods with pod-level resources cannot be resized")
		return
	}
	if class := qos.ComputePodQOS(pod); class != qos.GetPodQOS(old) {
		spec.Invalid(old.Status.QOSClass, "Pod QOS Class may not change as a result of resizing")
	}
	if !supportsResize(old) {
		spec.Forbidden("Pod running on node without support for resize")
	}
	validateContainersResized(spec, "containers", pod.Spec.Containers, old.Spec.Containers)
	validateContainersResized(spec, "initContainers", pod.Spec.InitContainers, old.Spec.InitContainers)
}

// supportsResize relies on such a node reporting the resources of each running container.
func supportsResize(pod *corev1.Pod) bool {
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil {
			return c.Resources != nil
		}
	}
	return true
}

func validateContainersResized(spec check.At, list string, containers, old []corev1.Container) {
	if len(containers) != len(old) {
		spec.Child(list).Forbidden(list + " may not be added or removed on resize")
		return
	}
	for i := range containers {
		at, c, was := spec.Child(list).Index(i), &containers[i], &old[i]
		switch {
		case c.Name != was.Name:
			at.Child("name").Forbidden(list + " may not be renamed or reordered on resize")
		case list == "initContainers" && !podrefs.IsSidecar(c):
			spec.Frozen(c.Resources, was.Resources, "resources for non-sidecar init containers are immutable")
		default:
			keepResources(at.Child("resources", "requests"), "requests", c.Resources.Requests, was.Resources.Requests)
			keepResources(at.Child("resources", "limits"), "limits", c.Resources.Limits, was.Resources.Limits)
			spec.Frozen(fixedResources(c), fixedResources(was), "only cpu and memory resources are mutable")
		}
	}
}

func keepResources(at check.At, side string, list, old corev1.ResourceList) {
	for name := range old {
		if _, kept := list[name]; !kept {
			at.Forbidden("resource " + side + " cannot be removed")
			return
		}
	}
}

func fixedResources(c *corev1.Container) *corev1.ResourceRequirements {
	fixed := c.Resources.DeepCopy()
	for _, list := range []corev1.ResourceList{fixed.Requests, fixed.Limits} {
		delete(list, corev1.ResourceCPU)
		delete(list, corev1.ResourceMemory)
	}
	return fixed
}

func validatePodStatus(at check.At, pod, old *corev1.Pod) {
	validateAnnotationChanges(at, pod, old)
	podspec.ValidateAnnotations(at.Child("metadata", "annotations"), pod.Annotations, &pod.Spec)
	at, status := at.Child("status"), &pod.Status
	for i, c := range status.Conditions {
		at.Child("conditions").Index(i).Child("Type").Is(string(c.Type), check.Qualified)
		check.NonNegative(at.Child("conditions").Index(i).Child("observedGeneration"), &c.ObservedGeneration)
	}
	at.Child("nominatedNodeName").May(status.NominatedNodeName, check.Subdomain)
	check.NonNegative(at.Child("observedGeneration"), &status.ObservedGeneration)
	at.Child("qosClass").Immutable(status.QOSClass, old.Status.QOSClass)
	validateRestarts(at, pod, old)
	validateClaimStatuses(at.Child("resourceClaimStatuses"), pod)
	validateAddressPair(at.Child("podIPs"), table.Each(status.PodIPs, func(ip corev1.PodIP) string { return ip.IP }))
	validateAddressPair(at.Child("hostIPs"), table.Each(status.HostIPs, func(ip corev1.HostIP) string { return ip.IP }))
	if len(status.HostIPs) > 0 && status.HostIPs[0].IP != status.HostIP {
		at.Child("hostIPs").Index(0).Child("ip").Invalid(status.HostIPs[0].IP, "must be equal to `hostIP`")
	}
}

// validateRestarts refuses to bring back a container that has ended for good.
func validateRestarts(at check.At, pod, old *corev1.Pod) {
	validateList := func(list string, now, before []corev1.ContainerStatus, policyOf func(name string) corev1.RestartPolicy) {
		for i, s := range now {
			j := slices.IndexFunc(before, func(was corev1.ContainerStatus) bool { return was.Name == s.Name })
			if j < 0 || s.State.Terminated != nil || before[j].State.Terminated == nil {
				continue
			}
			policy := policyOf(s.Name)
			if policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && before[j].State.Terminated.ExitCode == 0 {
				at.Child(list).Index(i).Child("state").Forbidden("may not be transitioned to non-terminated state")
			}
		}
	}
	policyOf := func(name string) corev1.RestartPolicy {
		if slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name && podrefs.IsSidecar(&c) }) {
			return corev1.RestartPolicyAlways
		}
		return pod.Spec.RestartPolicy
	}
	validateList("containerStatuses", pod.Status.ContainerStatuses, old.Status.ContainerStatuses, policyOf)
	validateList("initContainerStatuses", pod.Status.InitContainerStatuses, old.Status.InitContainerStatuses, policyOf)
	validateList("ephemeralContainerStatuses", pod.Status.EphemeralContainerStatuses, old.Status.EphemeralContainerStatuses,
		func(string) corev1.RestartPolicy { return corev1.RestartPolicyNever })
}

func validateClaimStatuses(at check.At, pod *corev1.Pod) {
	names := check.Seen[string]{}
	for i, s := range pod.Status.ResourceClaimStatuses {
		at := at.Index(i)
		if !slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == s.Name }) {
			at.Child("name").Invalid(s.Name, "must match the name of an entry in `spec.resourceClaims`")
		}
		names.Unique(at.Child("name"), s.Name)
		at.Child("name").IfSet(s.ResourceClaimName, check.Subdomain)
	}
}

// validateAddressPair allows one address, or one of each family.
func validateAddressPair(at check.At, ips []string) {
	for i, ip := range ips {
		at.Index(i).IP(ip)
	}
	if dual, _ := netutils.IsDualStackIPStrings(ips); len(ips) > 2 || len(ips) == 2 && !dual {
		at.Invalid(ips, "may specify no more than one IP for each IP family")
	}
}
