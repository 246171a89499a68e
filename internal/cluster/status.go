package cluster

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/publish"
	"github.com/coracle/coracle/internal/nodestatus"
)

// State is whether a cluster runs.
type State string

// A Damaged cluster's description cannot be read.
const (
	Running State = "Running"
	Stopped State = "Stopped"
	Damaged State = "Damaged"
)

// Summary is what is known of a cluster without asking its processes.
type Summary struct {
	Name      string `json:"name"`
	State     State  `json:"state"`
	Server    string `json:"server,omitempty"`
	Context   string `json:"context"`
	NodeCount int    `json:"nodeCount"`
	Simulated int    `json:"simulated"`
	// SimulatedOnly says that the nodes of NodeCount run no containers either.
	SimulatedOnly bool `json:"simulatedOnly,omitempty"`
	// Machines says that `coracle server` runs it. Only its status counts the nodes, since that takes the API.
	Machines bool `json:"machines,omitempty"`
	// Problem is what kept the rest from being known.
	Problem string `json:"problem,omitempty"`
}

// Status is the whole report on a cluster.
type Status struct {
	Summary
	Kubeconfig string         `json:"kubeconfig"`
	Offline    bool           `json:"offline"`
	TimeScale  float64        `json:"timeScale"`
	OpenShift  bool           `json:"openShift"`
	Nodes      []NodeStatus   `json:"nodes"`
	Parts      []control.Part `json:"parts"`
	Published  []publish.Port `json:"published"`
}

// NodeStatus sets what is true of a node beside what the control plane believes.
type NodeStatus struct {
	control.Node
	// Address is empty for a simulated node.
	Address string `json:"address"`
	// Ready is left out if the API could not be asked.
	Ready *bool `json:"ready,omitempty"`
}

// Summary describes a cluster that exists.
func (c Cluster) Summary() Summary {
	summary := Summary{Name: c.Dir.Name(), Context: c.Context(), State: Stopped}
	described, err := c.Load()
	running := false
	if err == nil {
		summary.Server, summary.NodeCount, summary.Simulated = described.URL(), len(described.Nodes), described.Simulated
		summary.SimulatedOnly, summary.Machines = described.SimulatedOnly, described.Server != nil
		running, err = c.Running()
	}
	if err != nil {
		summary.State, summary.Problem = Damaged, err.Error()
	} else if running {
		summary.State = Running
	}
	return summary
}

// Status asks the supervisor and the API.
func (c Cluster) Status(ctx context.Context) (*Status, error) {
	described, err := c.Load()
	if err != nil {
		return nil, err
	}
	status := &Status{
		Summary: c.Summary(), Kubeconfig: c.Dir.Kubeconfig(), Parts: []control.Part{}, Published: []publish.Port{},
		Offline: described.Offline, TimeScale: max(float64(described.TimeScale), 1), OpenShift: described.OpenShift,
	}
	for _, node := range described.Nodes {
		status.Nodes = append(status.Nodes, NodeStatus{Node: control.Node{Name: node.Name}})
		if !described.SimulatedOnly {
			status.Nodes[len(status.Nodes)-1].Address = described.Network.Node(node.Index).String()
		}
	}
	if status.State == Running {
		err = c.askProcesses(ctx, described, status)
	}
	if problem := c.checkState(described); problem != nil {
		status.Problem = problem.Error()
	}
	return status, err
}

func (c Cluster) askProcesses(ctx context.Context, described *spec.Cluster, status *Status) error {
	state, err := c.look(ctx, 20*time.Second)
	if err != nil {
		return err
	}
	if state == nil {
		status.State = Stopped
		return nil
	}
	published, err := publish.Read(c.Dir.Run())
	if err != nil {
		return err
	}
	status.Parts, status.Published = state.Parts, append(status.Published, published...)
	for i, node := range status.Nodes {
		status.Nodes[i].Node = state.Node(node.Name)
	}
	for _, node := range state.Nodes {
		if !node.On && switchable(described, node.Name) {
			status.Nodes = append(status.Nodes, NodeStatus{Node: node})
		}
	}
	if err := c.askReadiness(ctx, described, status.Nodes); err != nil {
		status.Problem = fmt.Sprintf("the API does not answer: %v", err)
	}
	return nil
}

func (c Cluster) askReadiness(ctx context.Context, described *spec.Cluster, nodes []NodeStatus) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := c.client(described)
	if err != nil {
		return err
	}
	for i := range nodes {
		node, err := client.CoreV1().Nodes().Get(ctx, nodes[i].Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		nodes[i].Ready = new(err == nil && nodestatus.Ready(node))
	}
	return nil
}
