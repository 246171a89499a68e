package part

import (
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/clusterdns"
	"github.com/coracle/coracle/internal/network/edge"
	netnode "github.com/coracle/coracle/internal/network/node"
	"github.com/coracle/coracle/internal/pki"
)

// proxyIdentity is upstream's user for whatever follows Services and their endpoints.
func proxyIdentity() pki.Identity { return pki.Identity{User: "system:kube-proxy"} }

// nodeNetwork makes a local node's Service proxy and DNS server.
func nodeNetwork(dir spec.Dir, cluster *spec.Cluster, node spec.Node) (*netnode.Network, error) {
	config, err := clientConfig(dir, proxyIdentity())
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("make the Service proxy's client: %w", err)
	}
	return netnode.New(netnode.Config{
		Client:     client,
		Plan:       cluster.Network,
		Name:       node.Name,
		Address:    cluster.Network.Node(node.Index),
		Pods:       cluster.Network.PodRange(node.Index),
		OtherNames: clusterdns.Relay(edge.Resolver(cluster.Network).String()),
	})
}
