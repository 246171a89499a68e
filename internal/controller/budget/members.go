package budget

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/disruption"
)

// members remembers which pods each budget selects, so that a namespace is
// scanned once for a selector and not for each change to a pod.
type members struct {
	pods corelisters.PodLister

	mu       sync.Mutex
	byBudget map[controller.Key]roll
}

// roll names every pod that one version of a budget's spec selects, and some that it used to.
type roll struct {
	budget     types.UID
	generation int64
	names      sets.Set[string]
}

func (m *members) add(budget controller.Key, pod string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r, known := m.byBudget[budget]; known {
		r.names.Insert(pod)
	}
}

func (m *members) forget(budget controller.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byBudget, budget)
}

// of returns a budget's pods by name, so that a message that names the first is stable.
func (m *members) of(budget *policyv1.PodDisruptionBudget) (pods []*corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lister, selector := m.pods.Pods(budget.Namespace), disruption.Selector(budget)
	r, known := m.byBudget[controller.KeyOf(budget)]
	if !known || r.budget != budget.UID || r.generation != budget.Generation {
		r = roll{budget: budget.UID, generation: budget.Generation, names: sets.New[string]()}
		m.byBudget[controller.KeyOf(budget)] = r
		matching, _ := lister.List(selector) // listing an informer cannot fail
		for _, pod := range matching {
			r.names.Insert(pod.Name)
		}
	}
	for name := range r.names {
		if pod, err := lister.Get(name); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, pod)
		} else {
			r.names.Delete(name)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}
