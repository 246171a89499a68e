package core

import (
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/kubectl/pkg/util/qos"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func pods() kind.Kind {
	return &kind.Of[*corev1.Pod]{
		Version:    corev1.SchemeGroupVersion,
		Resource:   "pods",
		ShortNames: []string{"po"},
		Categories: []string{"all"},
		Default:    defaultPod,
		Disabled: append(podspec.Disabled("spec"), kind.Under("status", "allocatedResources", "resources", "volumeHealth",
			"nodeAllocatableResourceClaimStatuses", "extendedResourceClaimStatus", "containerStatuses.allocatedResourcesStatus")...),
		PrepareCreate:  preparePod,
		Generation:     kind.Spec[*corev1.Pod],
		Validate:       validatePod,
		ValidateCreate: validateNewPod,
		ValidateUpdate: validatePodUpdate,
		Warnings:       podWarnings,
		QuietUpdates:   true,
		GracePeriod:    podGracePeriod,
		ReturnDeleted:  true,
		Columns: []table.Column{
			table.Name, table.Text("Ready"), table.Text("Status"), table.Text("Restarts"), table.Age,
			table.Wide("IP"), table.Wide("Node"), table.Wide("Nominated Node"), table.Wide("Readiness Gates"),
		},
		Row:           podRow,
		RowConditions: podRowConditions,
		Fields: map[string]func(*corev1.Pod) string{
			"spec.nodeName":            func(p *corev1.Pod) string { return p.Spec.NodeName },
			"spec.restartPolicy":       func(p *corev1.Pod) string { return string(p.Spec.RestartPolicy) },
			"spec.schedulerName":       func(p *corev1.Pod) string { return p.Spec.SchedulerName },
			"spec.serviceAccountName":  func(p *corev1.Pod) string { return p.Spec.ServiceAccountName },
			"spec.hostNetwork":         func(p *corev1.Pod) string { return strconv.FormatBool(p.Spec.HostNetwork) },
			"status.phase":             func(p *corev1.Pod) string { return string(p.Status.Phase) },
			"status.podIP":             func(p *corev1.Pod) string { return p.Status.PodIP },
			"status.nominatedNodeName": func(p *corev1.Pod) string { return p.Status.NominatedNodeName },
		},
		IndexedField: "spec.nodeName",
		Status: &kind.Status[*corev1.Pod]{
			Prepare:  preparePodStatus,
			Validate: validatePodStatus,
		},
		Subresources: []kind.Subresource[*corev1.Pod]{{
			Name:     "ephemeralcontainers",
			Prepare:  prepareEphemeralContainers,
			Validate: validateEphemeralContainers,
			Ignores:  []string{"status"},
		}, {
			Name:     "resize",
			Prepare:  prepareResize,
			Validate: validateResize,
			Ignores:  []string{"status"},
		}},
	}
}

func defaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	podspec.Default(spec)
	kind.FillPointer(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			fillResources(&c.Resources.Requests, c.Resources.Limits)
			for j := range c.Ports {
				if spec.HostNetwork {
					kind.Fill(&c.Ports[j].HostPort, c.Ports[j].ContainerPort)
				}
			}
		}
	}
	defaultPodResources(pod)
	reconcilePodIPs(&pod.Status)
}

// fillResources adds to a list the resources that it lacks.
func fillResources(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, q := range from {
		if _, ok := (*list)[name]; ok {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = q.DeepCopy()
	}
}

// defaultPodResources completes pod-level resources from the containers' sums, and then from the pod's limits.
func defaultPodResources(pod *corev1.Pod) {
	own := pod.Spec.Resources
	if own == nil || len(own.Limits)+len(own.Requests) == 0 {
		return
	}
	hugePages := resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{})
	maps.DeleteFunc(hugePages, func(name corev1.ResourceName, _ resource.Quantity) bool {
		_, requested := own.Requests[name]
		return requested || !podspec.IsHugePages(name)
	})
	fillResources(&own.Limits, hugePages)
	if len(own.Limits) == 0 {
		return
	}
	sums := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
	maps.DeleteFunc(sums, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return name != corev1.ResourceCPU && name != corev1.ResourceMemory
	})
	fillResources(&own.Requests, sums)
	limits := maps.Clone(own.Limits)
	maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return !resourcehelper.IsSupportedPodLevelResource(name)
	})
	fillResources(&own.Requests, limits)
}

// reconcilePodIPs keeps podIP first in podIPs. Where they differ the single field wins, as old clients set only that.
func reconcilePodIPs(s *corev1.PodStatus) {
	switch {
	case s.PodIP != "" && (len(s.PodIPs) == 0 || s.PodIPs[0].IP != s.PodIP):
		s.PodIPs = []corev1.PodIP{{IP: s.PodIP}}
	case len(s.PodIPs) > 0:
		s.PodIP = s.PodIPs[0].IP
	}
}

func preparePod(_ context.Context, pod *corev1.Pod) {
	pod.Status.Phase, pod.Status.QOSClass = corev1.PodPending, qos.ComputePodQOS(pod)
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonSchedulingGated,
			Message: "Scheduling is blocked due to non-empty scheduling gates", LastTransitionTime: metav1.Now(),
		}}
	}
	podspec.ResolveLabelKeys(pod)
	podspec.AdoptAppArmorAnnotations(pod)
}

func podGracePeriod(pod *corev1.Pod, asked *int64) int64 {
	if pod.Spec.NodeName == "" || finished(pod) {
		return 0
	}
	return ptr.Deref(asked, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// preparePodStatus keeps what an agent that knows nothing of it would otherwise erase.
func preparePodStatus(pod, old *corev1.Pod) {
	pod.DeletionTimestamp, pod.OwnerReferences = nil, old.OwnerReferences
	kind.Fill(&pod.Status.QOSClass, old.Status.QOSClass)
	kind.Fill(&pod.Status.ObservedGeneration, old.Status.ObservedGeneration)
	for i := range pod.Status.Conditions {
		c := &pod.Status.Conditions[i]
		if was := podCondition(old, c.Type); was != nil {
			kind.Fill(&c.ObservedGeneration, was.ObservedGeneration)
		}
	}
}

func podCondition(pod *corev1.Pod, t corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == t {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

func prepareEphemeralContainers(pod, old *corev1.Pod) {
	added := pod.Spec.EphemeralContainers
	restorePod(pod, old)
	pod.Spec.EphemeralContainers = added
}

func prepareResize(pod, old *corev1.Pod) {
	asked := pod.Spec
	restorePod(pod, old)
	pod.Spec.Resources = asked.Resources
	pod.Spec.Containers = resized(pod.Spec.Containers, asked.Containers)
	pod.Spec.InitContainers = resized(pod.Spec.InitContainers, asked.InitContainers)
}

// resized takes the resources of asked. If its containers are others, it is returned whole for validation to refuse.
func resized(containers, asked []corev1.Container) []corev1.Container {
	if !slices.EqualFunc(containers, asked, func(a, b corev1.Container) bool { return a.Name == b.Name }) {
		return asked
	}
	for i := range containers {
		containers[i].Resources, containers[i].ResizePolicy = asked[i].Resources, asked[i].ResizePolicy
	}
	return containers
}

func restorePod(pod, old *corev1.Pod) {
	pod.Spec, pod.Status = *old.Spec.DeepCopy(), old.Status
	kind.KeepMetadata(pod, old)
}
