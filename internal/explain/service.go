package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/endpointslice"

	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/view"
)

// The causes of a Service that reaches nothing.
const (
	NoSelector       Cause = "NoSelector"
	SelectorMismatch Cause = "SelectorMismatch"
	PortMismatch     Cause = "PortMismatch"
	NoReadyPods      Cause = "NoReadyPods"
)

func explainService(v *view.View, service *corev1.Service, e *Explanation) {
	defer e.recall(v, eventsOf(v, service))
	switch {
	case e.heldByFinalizers(v, service):
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		e.is(Healthy, "is only a DNS name for %s, so it has no endpoints", service.Spec.ExternalName)
	case v.Coracle && service.Namespace == metav1.NamespaceSystem && service.Name == "kube-dns":
		e.is(Healthy, "needs no endpoints, because each node answers its own pods' DNS queries at %s", service.Spec.ClusterIP)
	case len(service.Spec.Selector) == 0:
		e.writtenEndpoints(v, service)
	default:
		e.selectedEndpoints(v, service)
	}
}

func (e *Explanation) writtenEndpoints(v *view.View, service *corev1.Service) {
	all, ok := view.List[*discoveryv1.EndpointSlice](v, service.Namespace)
	var addresses []string
	for _, slice := range all {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; slice.Labels[discoveryv1.LabelServiceName] == service.Name && (ready == nil || *ready) {
				addresses = append(addresses, endpoint.Addresses...)
			}
		}
	}
	switch {
	case !ok:
		e.is(Unknown, "has no selector, and its EndpointSlices cannot be read")
	case len(addresses) > 0:
		e.is(Healthy, "has no selector, and sends traffic to the addresses that were written for it: %s", some(addresses))
	default:
		e.is(NoSelector, "has no endpoints, because it has no selector and no ready address was written for it")
		e.then("Give it a selector, or create an EndpointSlice with the label %s=%s.", discoveryv1.LabelServiceName, service.Name)
	}
}

func (e *Explanation) selectedEndpoints(v *view.View, service *corev1.Service) {
	all, ok := view.List[*corev1.Pod](v, service.Namespace)
	if !ok {
		e.is(Unknown, "selects pods, which cannot be read")
		return
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	selected := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	ready := slices.DeleteFunc(slices.Clone(selected), func(pod *corev1.Pod) bool {
		published := service.Spec.PublishNotReadyAddresses && pod.Status.PodIP != "" && !podstatus.Finished(pod)
		return !published && (!podstatus.Active(pod) || !podstatus.Ready(pod))
	})
	switch {
	case len(selected) == 0:
		e.is(SelectorMismatch, "has no endpoints, because no pod in namespace %s has the labels %s", service.Namespace, selector)
		e.showNearMisses(service, all)
	case len(ready) == 0 && len(selected) == 1:
		e.is(NoReadyPods, "has no ready endpoints, because the only pod that it selects is not Ready")
		e.Because = about(v, selected[0], explainPod)
	case len(ready) == 0:
		e.is(NoReadyPods, "has no ready endpoints, because none of the %d pods that it selects is Ready", len(selected))
		e.Because = about(v, selected[max(slices.IndexFunc(selected, podstatus.Active), 0)], explainPod)
	default:
		e.is(Healthy, "sends traffic to %d of the %s that it selects", len(ready), count(len(selected), "pod"))
		e.show("Endpoints", "%s", some(view.Names(ready)))
		for _, port := range service.Spec.Ports {
			e.checkPort(port, ready)
		}
	}
}

// showNearMisses shows the labels of the pods that differ least from the selector.
func (e *Explanation) showNearMisses(service *corev1.Service, pods []*corev1.Pod) {
	byMiss, fewest := map[string][]string{}, len(service.Spec.Selector)+1
	for _, pod := range pods {
		var misses []string
		related := false
		for key, want := range service.Spec.Selector {
			got, has := pod.Labels[key]
			if related = related || has; !has {
				misses = append(misses, "no label "+key)
			} else if got != want {
				misses = append(misses, fmt.Sprintf("%s=%s, not %s", key, got, want))
			}
		}
		if !related || len(misses) > fewest {
			continue
		}
		if slices.Sort(misses); len(misses) < fewest {
			byMiss, fewest = map[string][]string{}, len(misses)
		}
		miss := strings.Join(misses, " and ")
		byMiss[miss] = append(byMiss[miss], pod.Name)
	}
	misses := slices.Sorted(maps.Keys(byMiss))
	for _, miss := range misses[:min(len(misses), shownPods)] {
		e.show("Nearest pods", "%s: %s", some(byMiss[miss]), miss)
	}
	e.then("Make the selector and the pods' labels agree. To see them: %s", e.kubectl("get pods --show-labels"))
}

func (e *Explanation) checkPort(port corev1.ServicePort, pods []*corev1.Pod) {
	var declared []string
	served, doubtful := false, true
	for _, pod := range pods {
		number, err := endpointslice.FindPort(pod, &port)
		served = served || err == nil
		for _, c := range containersOf(pod) {
			for _, p := range c.Ports {
				declared = append(declared, strings.TrimSpace(fmt.Sprintf("%d/%s %s", p.ContainerPort, p.Protocol, p.Name)))
				doubtful = doubtful && (int(p.ContainerPort) != number || p.Protocol != port.Protocol)
			}
		}
	}
	slices.Sort(declared)
	declared = slices.Compact(declared)
	switch target := port.TargetPort.String(); {
	case !served:
		e.is(PortMismatch, "has no endpoints for port %d, because its pods have no %s port named %q", port.Port, port.Protocol, target)
	case doubtful && len(declared) > 0:
		e.is(PortMismatch, "sends port %d to port %s of its pods, which they do not declare and so may not listen on", port.Port, target)
	default:
		e.show("Endpoints", "Port %d goes to their port %s.", port.Port, target)
		return
	}
	e.show("Endpoints", "They declare: %s", cmp.Or(some(declared), "no ports"))
	e.then("Set the targetPort of port %d to one that the pods listen on.", port.Port)
}
