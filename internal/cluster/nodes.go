package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/rootless"
)

// NodeNames lists the nodes, apart from the numbered simulated ones.
func NodeNames(described *spec.Cluster) []string {
	var names []string
	for _, node := range described.Nodes {
		names = append(names, node.Name)
	}
	return names
}

func findNode(described *spec.Cluster, name string) (spec.Node, error) {
	node, ok := described.Node(name)
	if switchable(described, name) {
		return node, fmt.Errorf("%s is one of the nodes of --simulated, whose number is fixed; stop or kill it instead", name)
	} else if !ok && described.SimulatedOnly {
		return node, fmt.Errorf("cluster %q has no node %q", described.Name, name)
	} else if !ok {
		return node, fmt.Errorf("cluster %q has no node %q that runs containers; it has %s", described.Name, name, strings.Join(NodeNames(described), ", "))
	}
	return node, nil
}

// switchable says whether name is one of the numbered simulated nodes, in a cluster that can switch those off and on.
func switchable(described *spec.Cluster, name string) bool {
	number, err := strconv.Atoi(strings.TrimPrefix(name, described.SimulatedStem()))
	return described.SimulatedOnly && err == nil && name == described.SimulatedStem()+strconv.Itoa(number) && 1 <= number && number <= described.Simulated
}

// change calls fn on the running cluster, with other commands kept out.
func (c Cluster) change(ctx context.Context, fn func(*spec.Cluster) error) error {
	lock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	described, err := c.LoadRunning()
	if err != nil {
		return err
	}
	if err := c.checkLocal(); err != nil {
		return err
	}
	return fn(described)
}

// AddNode adds a worker, and returns its name once it is Ready. A size that is
// zero is that of the cluster's first node.
func (c Cluster) AddNode(ctx context.Context, node spec.Node) (name string, err error) {
	err = c.change(ctx, func(described *spec.Cluster) error {
		began := time.Now()
		node.MilliCPU, node.Memory = cmp.Or(node.MilliCPU, described.Nodes[0].MilliCPU), cmp.Or(node.Memory, described.Nodes[0].Memory)
		node = enlist(described, node)
		if err := c.checkNewNode(ctx, described, node.Name); err != nil {
			return err
		}
		state, err := c.reload(ctx, described)
		if err == nil {
			err = c.awaitNodes(ctx, described, state, map[string]time.Time{node.Name: began})
		}
		if err != nil {
			return errors.Join(err, c.dropNode(context.WithoutCancel(ctx), described, node.Name))
		}
		c.Progress.Step("Node %s is Ready", node.Name)
		return nil
	})
	return node.Name, err
}

// checkNewNode looks at a description that has the new node last.
func (c Cluster) checkNewNode(ctx context.Context, described *spec.Cluster, name string) error {
	count := len(described.Nodes)
	if err := errors.Join(spec.CheckNodeName(name), checkCount(count), described.Network.Validate(count)); err != nil {
		return err
	}
	client, err := c.client(described)
	if err != nil {
		return err
	}
	_, err = client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err == nil || switchable(described, name) || slices.Contains(NodeNames(described)[:count-1], name) {
		return fmt.Errorf("cluster %q already has a node %q", described.Name, name)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (c Cluster) reload(ctx context.Context, described *spec.Cluster) (control.State, error) {
	if err := c.Dir.Save(described); err != nil {
		return control.State{}, err
	}
	return control.Ask(ctx, c.Dir, control.Request{Action: control.Reload})
}

// RemoveNode takes a worker and its disk away. Unless force is set, it drains
// the node first, and gives up if that takes longer than patience.
func (c Cluster) RemoveNode(ctx context.Context, name string, force bool, patience time.Duration) error {
	return c.change(ctx, func(described *spec.Cluster) error {
		node, err := findNode(described, name)
		if err != nil {
			return err
		}
		if node.ControlPlane {
			return fmt.Errorf("%s is a control-plane node, which cannot be removed; to remove the whole cluster: %s", name, c.Command("delete"))
		}
		if !force {
			if err := c.drain(ctx, described, name, patience); err != nil {
				return fmt.Errorf("drain %s: %w\nThe node stays. To remove it with its pods: %s", name, err, c.Command("node remove --force "+name))
			}
		}
		if err := c.dropNode(ctx, described, name); err != nil {
			return err
		}
		c.Progress.Step("Node %s is removed", name)
		return nil
	})
}

func (c Cluster) dropNode(ctx context.Context, described *spec.Cluster, name string) error {
	client, err := c.client(described)
	if err != nil {
		return err
	}
	// Once it is off it cannot register again; while it is described, this can be run again.
	if _, err := control.Ask(ctx, c.Dir, control.Request{Action: control.Kill, Node: name}); err != nil {
		return err
	}
	if err := client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Node %s: %w", name, err)
	}
	if err := rootless.RemoveAll(string(c.Dir.Node(name))); err != nil {
		return err
	}
	described.Nodes = slices.DeleteFunc(described.Nodes, func(node spec.Node) bool { return node.Name == name })
	_, err = c.reload(ctx, described)
	return err
}

// Operate does things to a node's power or cable, and tells the control plane
// nothing. If they leave the node on and connected, it waits until it is Ready.
func (c Cluster) Operate(ctx context.Context, name string, actions ...control.Action) (node control.Node, err error) {
	err = c.change(ctx, func(described *spec.Cluster) error {
		if _, err := findNode(described, name); err != nil && !switchable(described, name) {
			return err
		}
		state, err := control.Ask(ctx, c.Dir, control.Request{Action: control.Look})
		if err != nil {
			return err
		}
		before, began := state, time.Now()
		for _, action := range actions {
			if action == control.Start {
				before, began = state, time.Now()
			}
			if state, err = control.Ask(ctx, c.Dir, control.Request{Action: action, Node: name}); err != nil {
				return err
			}
		}
		if node = state.Node(name); !node.On || node.Partitioned {
			return nil
		}
		return c.awaitReturn(ctx, described, before, []string{name}, began)
	})
	return node, err
}
