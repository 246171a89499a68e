package placement

import (
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

type namespaceLabels map[string]labels.Set

// selector picks pods by namespace and labels.
type selector struct {
	// A pod's namespace must be among namespaces, or match namespaceSelector, which may be nil.
	namespaces        []string
	namespaceSelector labels.Selector
	labels            labels.Selector
	// text is the label selector as people write it. id is the same only for equal selectors.
	text, id string
}

func newSelector(namespaces []string, namespaceSelector, pods labels.Selector) selector {
	s := selector{namespaces: namespaces, namespaceSelector: namespaceSelector, labels: pods, text: selectorText(pods)}
	s.id = fmt.Sprint(namespaces, s.text)
	if namespaceSelector != nil {
		s.id += " in " + selectorText(namespaceSelector)
	}
	return s
}

// selectorText tells selecting nothing from selecting everything, which both print as empty.
func selectorText(selector labels.Selector) string {
	if _, selects := selector.Requirements(); !selects {
		return "<none>"
	}
	return selector.String()
}

func parseSelector(from *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (s *selector) covers(namespace string, known namespaceLabels) bool {
	return slices.Contains(s.namespaces, namespace) || s.namespaceSelector != nil && s.namespaceSelector.Matches(known[namespace])
}

func (s *selector) matches(pod *corev1.Pod, known namespaceLabels) bool {
	return s.covers(pod.Namespace, known) && s.labels.Matches(labels.Set(pod.Labels))
}

// mayMatch is matches with the benefit of the doubt about namespaces' labels.
func (s *selector) mayMatch(pod *corev1.Pod) bool {
	return (s.namespaceSelector != nil || slices.Contains(s.namespaces, pod.Namespace)) && s.labels.Matches(labels.Set(pod.Labels))
}

// label is one key and value. Every pod is taken to have the zero label.
type label struct{ key, value string }

func labelsOf(pod *corev1.Pod) iter.Seq[label] {
	return func(yield func(label) bool) {
		for key, value := range pod.Labels {
			if !yield(label{key, value}) {
				return
			}
		}
		yield(label{})
	}
}

// anchors returns labels of which any matching pod has exactly one. Of the
// possible sets it takes the one with the least size.
func (s *selector) anchors(size func(label) int) []label {
	requirements, selects := s.labels.Requirements()
	if !selects {
		return nil
	}
	best, least := []label{{}}, -1
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		var anchors []label
		total := 0
		for value := range r.Values() {
			anchors = append(anchors, label{r.Key(), value})
			total += size(label{r.Key(), value})
		}
		if least < 0 || total < least {
			best, least = anchors, total
		}
	}
	return best
}

// shelf is a place in a selectorIndex. An empty namespace stands for any.
type shelf struct {
	namespace string
	label
}

// selectorIndex files things by their selectors, so that those which may
// select a pod are found without trying all the rest.
type selectorIndex[T comparable] struct {
	shelves map[shelf]map[T]struct{}
	places  map[T][]shelf
}

func newSelectorIndex[T comparable]() selectorIndex[T] {
	return selectorIndex[T]{shelves: map[shelf]map[T]struct{}{}, places: map[T][]shelf{}}
}

// add files item on the emptiest shelves that its selector allows.
func (x *selectorIndex[T]) add(item T, s *selector) {
	namespaces := s.namespaces
	if s.namespaceSelector != nil {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		for _, anchor := range s.anchors(func(l label) int { return len(x.shelves[shelf{namespace, l}]) }) {
			putNested(x.shelves, shelf{namespace, anchor}, item, struct{}{}, true)
			x.places[item] = append(x.places[item], shelf{namespace, anchor})
		}
	}
}

func (x *selectorIndex[T]) remove(item T) {
	for _, place := range x.places[item] {
		putNested(x.shelves, place, item, struct{}{}, false)
	}
	delete(x.places, item)
}

// candidates calls visit once for each item whose selector may match pod.
func (x *selectorIndex[T]) candidates(pod *corev1.Pod, visit func(T)) {
	if len(x.places) == 0 {
		return
	}
	for l := range labelsOf(pod) {
		for _, namespace := range slices.Compact([]string{pod.Namespace, ""}) {
			for item := range x.shelves[shelf{namespace, l}] {
				visit(item)
			}
		}
	}
}
