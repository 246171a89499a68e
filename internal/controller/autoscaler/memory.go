package autoscaler

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/internal/controller"
)

// remembered is what the controller knows of an autoscaler that its status does not hold.
type remembered struct {
	uid     types.UID
	history History
	// selector is its target's, or nil if that has none that works.
	selector labels.Selector
}

// memories holds them by namespace and name.
type memories struct {
	mu  sync.Mutex
	all map[string]map[string]*remembered
}

func (m *memories) update(hpa *autoscaler, change func(*remembered)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.all == nil {
		m.all = map[string]map[string]*remembered{}
	}
	if m.all[hpa.Namespace] == nil {
		m.all[hpa.Namespace] = map[string]*remembered{}
	}
	byName := m.all[hpa.Namespace]
	if known := byName[hpa.Name]; known == nil || known.uid != hpa.UID {
		byName[hpa.Name] = &remembered{uid: hpa.UID}
	}
	change(byName[hpa.Name])
}

func (m *memories) forget(key controller.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.all[key.Namespace], key.Name); len(m.all[key.Namespace]) == 0 {
		delete(m.all, key.Namespace)
	}
}

// claimants names the autoscalers whose targets select any of these pods.
func (m *memories) claimants(namespace string, pods []*corev1.Pod) (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, known := range m.all[namespace] {
		if known.selector != nil && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return known.selector.Matches(labels.Set(pod.Labels)) }) {
			names = append(names, namespace+"/"+name)
		}
	}
	slices.Sort(names)
	return names
}
