// Package endpoints keeps the lists of where each Service leads: EndpointSlices,
// the older Endpoints, and the slices that mirror hand-written Endpoints.
package endpoints

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	sliceutil "k8s.io/endpointslice/util"

	"github.com/coracle/coracle/internal/controller"
)

// workers is upstream's number for each of the three controllers.
const workers = 5

// selection matches Services and pods through indexes, so that neither is scanned.
type selection struct {
	pods     controller.Index[*corev1.Pod]
	services controller.Index[*corev1.Service]
}

// watchSelection queues each Service that changes, or whose pods do.
func watchSelection(loop *controller.Loop, env controller.Env) selection {
	core := env.Informers.Core().V1()
	s := selection{
		pods: controller.NewIndex(loop, core.Pods().Informer(), "endpoint-label", func(pod *corev1.Pod) []string {
			if !sliceutil.ShouldPodBeInEndpoints(pod, true) {
				return nil
			}
			return terms(pod.Namespace, pod.Labels)
		}),
		// A pod has every term of a selector that it matches, so one term finds the Service.
		services: controller.NewIndex(loop, core.Services().Informer(), "selector", func(service *corev1.Service) []string {
			if !selects(service) {
				return nil
			}
			return []string{slices.Min(terms(service.Namespace, service.Spec.Selector))}
		}),
	}
	controller.WatchKeys(loop, core.Services().Informer())
	controller.Watch(loop, core.Pods().Informer(), func(old, cur *corev1.Pod) {
		if old != nil && cur != nil && old.Status.Phase == cur.Status.Phase && sliceutil.GetPodUpdateProjectionKey(old, cur) == nil {
			return
		}
		for _, pod := range []*corev1.Pod{old, cur} {
			if pod != nil && sliceutil.ShouldPodBeInEndpoints(pod, true) {
				s.queueServices(loop, pod)
			}
		}
	})
	return s
}

// selects reports whether a Service's endpoints follow from pods.
func selects(service *corev1.Service) bool {
	return len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

func terms(namespace string, set map[string]string) []string {
	terms := make([]string, 0, len(set))
	for key, value := range set {
		terms = append(terms, namespace+" "+key+"="+value)
	}
	return terms
}

func matches(service *corev1.Service, pod *corev1.Pod) bool {
	return labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func (s selection) queueServices(loop *controller.Loop, pod *corev1.Pod) {
	for _, term := range terms(pod.Namespace, pod.Labels) {
		for _, service := range s.services.Get(term) {
			if matches(service, pod) {
				loop.Add(controller.KeyOf(service))
			}
		}
	}
}

// podsOf returns a Service's pods that have an address and have not ended.
func (s selection) podsOf(service *corev1.Service) []*corev1.Pod {
	var fewest []*corev1.Pod
	for i, term := range terms(service.Namespace, service.Spec.Selector) {
		if pods := s.pods.Get(term); i == 0 || len(pods) < len(fewest) {
			fewest = pods
		}
	}
	return slices.DeleteFunc(fewest, func(pod *corev1.Pod) bool { return !matches(service, pod) })
}

// with returns a copy of set that also has the extra entries.
func with(set, extra map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, set)
	maps.Copy(merged, extra)
	return merged
}
