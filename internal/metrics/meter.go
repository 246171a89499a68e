// Package metrics is the metrics.k8s.io API, which `kubectl top` and the
// autoscaler read. It asks a node for its counters only when someone reads, so
// it costs an idle cluster nothing.
package metrics

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/timescale"
)

const (
	// resolution is the window for a reader who keeps reading, as in metrics-server's manifest.
	resolution = 15 * time.Second
	// samplesPerWindow bounds how often a node is asked, however many read.
	samplesPerWindow = 5
	parallelNodes    = 64
)

// meter measures the nodes that run real containers.
type meter struct {
	agents     Agents
	resolution time.Duration

	mu    sync.Mutex
	nodes map[string]*nodeMeter
}

type nodeMeter struct {
	// asked is guarded by the meter's lock, and the rest by mu, which is held while measuring.
	asked time.Time

	mu       sync.Mutex
	history  history
	measured time.Time
	usages   map[subject]usage
}

func newMeter(agents Agents, scale timescale.Scale) *meter {
	return &meter{agents: agents, resolution: max(scale.Of(resolution), shortestWindow), nodes: map[string]*nodeMeter{}}
}

// measure returns each node's usages, by name. A node that does not answer has none.
func (m *meter) measure(ctx context.Context, nodes []*v1.Node) map[string]map[subject]usage {
	usages := make([]map[subject]usage, len(nodes))
	var all errgroup.Group
	all.SetLimit(parallelNodes)
	for i, n := range m.metersOf(nodes) {
		all.Go(func() error {
			usages[i] = m.measureNode(ctx, n, nodes[i])
			return nil
		})
	}
	_ = all.Wait() // none fails
	byName := map[string]map[subject]usage{}
	for i, node := range nodes {
		byName[node.Name] = usages[i]
	}
	return byName
}

// metersOf also forgets the nodes that nobody has asked about lately, deleted ones among them.
func (m *meter) metersOf(nodes []*v1.Node) (meters []*nodeMeter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.nodes, func(_ string, n *nodeMeter) bool { return time.Since(n.asked) > staleAfter(m.resolution)+scrapeTimeout })
	for _, node := range nodes {
		if m.nodes[node.Name] == nil {
			m.nodes[node.Name] = &nodeMeter{}
		}
		m.nodes[node.Name].asked = time.Now()
		meters = append(meters, m.nodes[node.Name])
	}
	return meters
}

func (m *meter) measureNode(ctx context.Context, n *nodeMeter, node *v1.Node) map[subject]usage {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.measured) < m.resolution/samplesPerWindow {
		return n.usages
	}
	err := m.sample(ctx, n, node)
	if _, hasWindow := n.usages[subject{}]; err == nil && !hasWindow { // nobody has read for a while
		select {
		case <-time.After(shortestWindow + 10*time.Millisecond):
			err = m.sample(ctx, n, node)
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return nil // says nothing about the node, so the next reader asks again
	}
	if n.measured = time.Now(); err != nil {
		klog.FromContext(ctx).Error(err, "Could not measure a node", "node", node.Name)
	}
	return n.usages
}

func (m *meter) sample(ctx context.Context, n *nodeMeter, node *v1.Node) error {
	s, err := m.agents.scrape(ctx, node)
	if n.usages = nil; err == nil {
		n.history = n.history.add(s, m.resolution)
		n.usages = n.history.usages(m.resolution)
	}
	return err
}

// isLost reports whether the control plane has stopped hearing from a node.
func isLost(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionUnknown })
}
