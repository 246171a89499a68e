package quota

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	resourcehelpers "k8s.io/component-helpers/resource"
)

const requests, limits = "requests.", "limits."

func pods(list generic.ListFuncByNamespace) evaluator[*corev1.Pod] {
	return evaluator[*corev1.Pod]{
		resource: "pods", list: list, tracks: tracksPods, usage: podUsage, inScope: podInScope, require: requireResources,
		recharges: func(subresource string, pod, old *corev1.Pod) bool {
			return subresource == "resize" || subresource == "" && terminating(pod) != terminating(old)
		},
	}
}

func tracksPods(name corev1.ResourceName) bool {
	if limited, ok := strings.CutPrefix(string(name), limits); ok {
		return compute(limited)
	}
	bare, requested := strings.CutPrefix(string(name), requests)
	return name == corev1.ResourcePods || compute(bare) || hugePages(bare) || requested && strings.Contains(bare, "/")
}

func compute(name string) bool {
	return name == "cpu" || name == "memory" || name == "ephemeral-storage"
}

func hugePages(name string) bool { return strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) }

// ChargedUntil is when a deleted pod stops counting, even if its node never confirms. It is zero for any other pod.
func ChargedUntil(pod *corev1.Pod) time.Time {
	if pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
}

func podUsage(pod *corev1.Pod) corev1.ResourceList {
	until := ChargedUntil(pod)
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || !until.IsZero() && time.Now().After(until) {
		return corev1.ResourceList{}
	}
	usage := corev1.ResourceList{corev1.ResourcePods: count(1)}
	options := resourcehelpers.PodResourcesOptions{UseStatusResources: true}
	for name, amount := range resourcehelpers.PodRequests(pod, options) {
		usage[requests+name] = amount
		if compute(string(name)) || hugePages(string(name)) {
			usage[name] = amount
		}
	}
	for name, amount := range resourcehelpers.PodLimits(pod, options) {
		if compute(string(name)) {
			usage[limits+name] = amount
		}
	}
	return usage
}

// requireResources makes every container state the CPU and memory that a quota limits.
func requireResources(required []corev1.ResourceName, pod *corev1.Pod) error {
	if resourcehelpers.IsPodLevelResourcesSet(pod) {
		return nil
	}
	var missing []string
	for _, name := range slices.Sorted(slices.Values(required)) {
		bare, limited := strings.CutPrefix(strings.TrimPrefix(string(name), requests), limits)
		if bare != "cpu" && bare != "memory" {
			continue
		}
		var silent []string
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			stated := container.Resources.Requests
			if limited {
				stated = container.Resources.Limits
			}
			if _, ok := stated[corev1.ResourceName(bare)]; !ok {
				silent = append(silent, container.Name)
			}
		}
		if slices.Sort(silent); len(silent) > 0 {
			missing = append(missing, fmt.Sprintf("%s for: %s", name, strings.Join(silent, ",")))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("must specify %s", strings.Join(missing, "; "))
	}
	return nil
}

func podInScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return terminating(pod)
	case corev1.ResourceQuotaScopeNotTerminating:
		return !terminating(pod)
	case corev1.ResourceQuotaScopeBestEffort:
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return pod.Status.QOSClass != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return selects(scope, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return slices.ContainsFunc(affinityTerms(pod.Spec.Affinity), func(term corev1.PodAffinityTerm) bool {
			return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
		})
	}
	return false
}

func terminating(pod *corev1.Pod) bool { return pod.Spec.ActiveDeadlineSeconds != nil }

func affinityTerms(affinity *corev1.Affinity) (terms []corev1.PodAffinityTerm) {
	if affinity == nil {
		return nil
	}
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		terms = append(terms, rules.RequiredDuringSchedulingIgnoredDuringExecution...)
		for _, weighted := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	return terms
}
