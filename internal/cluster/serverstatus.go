package cluster

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/cluster/election"
	"github.com/coracle/coracle/internal/cluster/server"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/nodestatus"
)

// ServerStatus is the whole report on a cluster of real machines.
type ServerStatus struct {
	Summary
	Kubeconfig string `json:"kubeconfig"`
	// Etcd is empty for the embedded one.
	Etcd []string `json:"etcd"`
	// Servers are those that are live, and Leader is the one that runs the controllers.
	Servers []string     `json:"servers"`
	Leader  string       `json:"leader,omitempty"`
	Nodes   []JoinedNode `json:"nodes"`
}

// JoinedNode is what the API knows of a machine.
type JoinedNode struct {
	Name     string `json:"name"`
	Ready    bool   `json:"ready"`
	Address  string `json:"address"`
	PodRange string `json:"podRange"`
}

// ServerStatus asks the API of a cluster that IsServer.
func (c Cluster) ServerStatus(ctx context.Context) (*ServerStatus, error) {
	described, err := c.Load()
	if err != nil {
		return nil, err
	}
	status := &ServerStatus{
		Summary: c.Summary(), Kubeconfig: c.Dir.Kubeconfig(), Etcd: append([]string{}, described.Server.Etcd...), Servers: []string{}, Nodes: []JoinedNode{},
	}
	if status.State != Running {
		return status, nil
	}
	if len(status.Etcd) == 0 {
		status.Leader = described.InsideAPI().String()
	}
	if err := c.askServer(ctx, status); err != nil {
		status.Problem = fmt.Sprintf("the API does not answer: %v", err)
	}
	return status, nil
}

func (c Cluster) askServer(ctx context.Context, status *ServerStatus) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	admin, err := server.Connect(c.Dir)
	if err != nil {
		return err
	}
	nodes, err := admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		status.Nodes = append(status.Nodes, JoinedNode{node.Name, nodestatus.Ready(node), node.Annotations[enrol.AddressAnnotation], node.Spec.PodCIDR})
	}
	status.NodeCount = len(status.Nodes)
	live, err := admin.LiveServers(ctx)
	if status.Servers = append(status.Servers, live...); err != nil || status.Leader != "" {
		return err
	}
	lease, err := admin.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, election.LeaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if address, held := election.LeaderAddress(ptr.Deref(lease.Spec.HolderIdentity, "")); held {
		status.Leader = address.String()
	}
	return nil
}
