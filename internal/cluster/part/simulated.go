package part

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/label"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/runtime/simulated"
)

// fleetIdentity acts for every simulated node.
func fleetIdentity() pki.Identity {
	return pki.Identity{User: "system:coracle:simulated-nodes"}
}

// simulatedNodes have the size that `up` gave the real ones. Beside real workers they take only the pods that ask for them.
func simulatedNodes(cluster *spec.Cluster) []fleet.Node {
	model := fleet.Node{Name: cluster.SimulatedStem(), MilliCPU: cluster.Nodes[0].MilliCPU, Memory: cluster.Nodes[0].Memory}
	if !cluster.SimulatedOnly && slices.ContainsFunc(cluster.Nodes, func(node spec.Node) bool { return !node.ControlPlane }) {
		model.Taints = []v1.Taint{{Key: simulated.Label, Value: "true", Effect: v1.TaintEffectNoSchedule}}
	}
	if cluster.OpenShift {
		model.Labels = map[string]string{"node-role.kubernetes.io/compute": "true"}
	}
	return fleet.Numbered(model, cluster.Simulated)
}

// allSimulated are the nodes of a cluster that is SimulatedOnly.
func allSimulated(cluster *spec.Cluster) []fleet.Node {
	var nodes []fleet.Node
	for _, node := range cluster.Nodes {
		nodes = append(nodes, fleet.Node{
			Name: node.Name, Index: uint16(cluster.Simulated + node.Index),
			Labels: node.Labels, Taints: label.Taints(node.Taints), MilliCPU: node.MilliCPU, Memory: node.Memory,
		})
	}
	return append(nodes, simulatedNodes(cluster)...)
}
