package part

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/runtime/simulated"
)

// Simulated runs all of a cluster's simulated nodes.
func Simulated(ctx context.Context, dir spec.Dir) error {
	cluster, err := dir.Load()
	if err != nil {
		return err
	}
	api, err := clientConfig(dir, pki.Identity{User: "system:coracle:simulated-nodes", Groups: []string{"system:masters"}})
	if err != nil {
		return err
	}
	return fleet.Run(ctx, fleet.Config{API: api, Nodes: simulatedNodes(cluster), TimeScale: cluster.TimeScale, OpenShift: cluster.OpenShift})
}

// simulatedNodes have the size that `up` gave the real ones. Beside real workers they take only the pods that ask for them.
func simulatedNodes(cluster *spec.Cluster) []fleet.Node {
	model := fleet.Node{Name: cluster.Name + "-simulated", MilliCPU: cluster.Nodes[0].MilliCPU, Memory: cluster.Nodes[0].Memory}
	if slices.ContainsFunc(cluster.Nodes, func(node spec.Node) bool { return !node.ControlPlane }) {
		model.Taints = []v1.Taint{{Key: simulated.Label, Value: "true", Effect: v1.TaintEffectNoSchedule}}
	}
	if cluster.OpenShift {
		model.Labels = map[string]string{"node-role.kubernetes.io/compute": "true"}
	}
	return fleet.Numbered(model, cluster.Simulated)
}
