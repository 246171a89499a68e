package placement

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type controllerKey struct {
	kind string
	key
}

// peers knows which pods belong together: those of one controller, behind the same Services.
type peers struct {
	controllers map[controllerKey]*metav1.LabelSelector
	services    map[key]*corev1.Service
	index       selectorIndex[*corev1.Service]
}

func newPeers() peers {
	return peers{
		controllers: map[controllerKey]*metav1.LabelSelector{},
		services:    map[key]*corev1.Service{},
		index:       newSelectorIndex[*corev1.Service](),
	}
}

func (p *peers) copyFrom(other *peers) {
	maps.Copy(p.controllers, other.controllers)
	for _, service := range other.services {
		p.setService(service, true)
	}
}

func (p *peers) setController(kind string, obj metav1.Object, selector *metav1.LabelSelector, present bool) {
	put(p.controllers, controllerKey{kind, keyOf(obj)}, selector, present)
}

func (p *peers) setService(service *corev1.Service, present bool) {
	p.index.remove(p.services[keyOf(service)])
	present = present && len(service.Spec.Selector) > 0
	put(p.services, keyOf(service), service, present)
	if present {
		selector := newSelector([]string{service.Namespace}, nil, labels.SelectorFromSet(service.Spec.Selector))
		p.index.add(service, &selector)
	}
}

// of selects a pod's peers. It is empty if the pod has neither a Service nor a known controller.
func (p *peers) of(pod *corev1.Pod) labels.Selector {
	shared := labels.Set{}
	p.index.candidates(pod, func(service *corev1.Service) {
		if labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			maps.Copy(shared, service.Spec.Selector)
		}
	})
	selector := labels.SelectorFromValidatedSet(shared)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		if owned := p.controllers[controllerKey{owner.Kind, key{Namespace: pod.Namespace, Name: owner.Name}}]; owned != nil {
			selector = narrow(selector, parseSelector(owned))
		}
	}
	return selector
}
