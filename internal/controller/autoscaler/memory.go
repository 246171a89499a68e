package autoscaler

import (
	"encoding/json"
	"net/http"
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

// HistoryPath, with NAMESPACE/NAME after it, is where a Coracle cluster serves an autoscaler's History.
const HistoryPath = "/coracle/autoscalers/"

func (m *memories) serveHistory(w http.ResponseWriter, r *http.Request) {
	var history History
	m.mu.Lock()
	if known := m.all[r.PathValue("namespace")][r.PathValue("name")]; known != nil {
		history = known.history
	}
	m.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(history) // only the client can fail it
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
