package coracletest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/inprocess"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/label"
	"github.com/coracle/coracle/internal/nodestatus"
	"github.com/coracle/coracle/internal/quantity"
	"github.com/coracle/coracle/internal/suggest"
)

// Node describes a simulated node. Every field may be left out.
type Node struct {
	// Name is by default the first free one of node1, node2 and so on.
	Name   string
	Labels map[string]string
	Taints []corev1.Taint
	// CPU and Memory are quantities, such as "500m" and "2Gi". By default they are 8 and 32Gi.
	CPU, Memory string
}

// AddNode adds a node, and returns its name once it is Ready. Given only the name
// of a node that was killed, it switches that node on again.
func (c *Cluster) AddNode(ctx context.Context, node Node) (name string, err error) {
	began := time.Now().Add(-time.Microsecond) // some clocks tick slowly
	var nodes []fleet.Node
	if known, err := c.node(node.Name); err == nil && !c.rack.IsOn(node.Name) && node.onlyNamed() {
		nodes = []fleet.Node{known}
	} else if nodes, err = c.enrol(node); err != nil {
		return "", err
	}
	if err := c.rack.On(nodes...); err != nil {
		return "", err
	}
	return nodes[0].Name, c.awaitReady(ctx, began, nodes...)
}

// KillNode cuts a node's power, and tells the control plane nothing. As in
// production, the node turns NotReady after 50 s and its pods are evicted 5
// minutes later; [WithTimeScale] shortens both.
func (c *Cluster) KillNode(name string) error {
	if _, err := c.node(name); err != nil {
		return err
	}
	c.rack.Off(name, false)
	return nil
}

func (c *Cluster) node(name string) (fleet.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	node, known := c.nodes[name]
	if !known {
		return node, fmt.Errorf("the cluster has no simulated node %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(c.nodes))))
	}
	return node, nil
}

// enrol checks new nodes, and gives each a name and addresses.
func (c *Cluster) enrol(nodes ...Node) (enrolled []fleet.Node, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.nodes)+len(nodes) > maxNodes {
		return nil, fmt.Errorf("a cluster has at most %d nodes", maxNodes)
	}
	asked := map[string]bool{}
	for _, node := range nodes {
		asked[node.Name] = true
	}
	number := 0
	for _, node := range nodes {
		for node.Name == "" {
			number++
			if name := fmt.Sprint("node", number); !asked[name] && c.nodes[name].Name == "" {
				node.Name = name
			}
		}
		if c.nodes[node.Name].Name != "" {
			return nil, fmt.Errorf("the cluster already has a node %q", node.Name)
		}
		simulated, err := node.simulated(uint16(len(c.nodes)))
		if err != nil {
			return nil, fmt.Errorf("node %q: %w", node.Name, err)
		}
		c.nodes[node.Name], enrolled = simulated, append(enrolled, simulated)
	}
	return enrolled, nil
}

func (n Node) onlyNamed() bool { return len(n.Labels)+len(n.Taints)+len(n.CPU)+len(n.Memory) == 0 }

// simulated refuses what the API would, since the node would only keep trying to register.
func (n Node) simulated(index uint16) (fleet.Node, error) {
	cpu, cpuErr := size("CPU", n.CPU)
	memory, memoryErr := size("Memory", n.Memory)
	faults := []error{spec.CheckNodeName(n.Name), cpuErr, memoryErr}
	for key, value := range n.Labels {
		if err := label.Check(key, value); err != nil {
			faults = append(faults, fmt.Errorf("label %q: %w", key, err))
		}
	}
	for i, taint := range n.Taints {
		if err := label.CheckTaint(taint, n.Taints[:i]); err != nil {
			faults = append(faults, fmt.Errorf("taint %q: %w", taint.Key, err))
		}
	}
	return fleet.Node{
		Name: n.Name, Index: index, Labels: maps.Clone(n.Labels), Taints: slices.Clone(n.Taints), MilliCPU: cpu.MilliValue(), Memory: memory.Value(),
	}, errors.Join(faults...)
}

// size is zero for a field that was left out.
func size(field, text string) (amount resource.Quantity, err error) {
	if text == "" {
		return amount, nil
	}
	if amount, err = quantity.Parse(text); err != nil {
		return amount, fmt.Errorf("%s: %w", field, err)
	} else if amount.IsZero() {
		return amount, fmt.Errorf("%s must be more than 0", field)
	}
	return amount, nil
}

// awaitReady waits until the nodes take pods.
func (c *Cluster) awaitReady(ctx context.Context, since time.Time, nodes ...fleet.Node) error {
	for _, wanted := range nodes {
		err := inprocess.Await(ctx, "node "+wanted.Name, func() error {
			node, err := c.plane.Client.CoreV1().Nodes().Get(ctx, wanted.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			lease, err := c.plane.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, wanted.Name, metav1.GetOptions{})
			if err == nil && !nodestatus.UpSince(node, lease, since) {
				return errors.New("it is not Ready")
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
