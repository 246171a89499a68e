package part

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/coracle/coracle/internal/agent/server"
	"github.com/coracle/coracle/internal/agent/stats"
	"github.com/coracle/coracle/internal/pki"
)

// serve runs the node's HTTPS API, on the node's own address.
func (n *localNode) serve(ctx context.Context, pods server.Pods, resources *resources) error {
	secrets, err := n.clusterDir.Secrets()
	if err != nil {
		return err
	}
	address := n.cluster.Network.Node(n.Index)
	certificate, err := secrets.Cluster.Renewing(pki.Identity{User: "system:node:" + n.Name, Groups: []string{"system:nodes"}, Hosts: []string{n.Name, address.String()}})
	if err != nil {
		return err
	}
	s, err := server.New(server.Config{
		Node: n.Name, Pods: pods, Runtime: n.runtime, Configz: resources.configz,
		Disk:   stats.Disk{Left: resources.monitor.Disk, Volumes: n.files.Paths},
		Client: n.client, ClientCAs: secrets.Cluster.Pool(), Certificate: certificate,
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", netip.AddrPortFrom(address, server.Port).String())
	if err != nil {
		return fmt.Errorf("serve node %s: %w", n.Name, err)
	}
	return s.Serve(ctx, listener)
}
