package part

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/coracle/coracle/internal/agent/server"
	"github.com/coracle/coracle/internal/pki"
)

// serve runs the node's HTTPS API, on the node's own address. config says what to serve.
func (n *localNode) serve(ctx context.Context, config server.Config) error {
	secrets, err := n.clusterDir.Secrets()
	if err != nil {
		return err
	}
	address := n.cluster.Network.Node(n.Index)
	pair, err := secrets.Cluster.Issue(pki.Identity{User: "system:node:" + n.Name, Groups: []string{"system:nodes"}, Hosts: []string{n.Name, address.String()}})
	if err != nil {
		return err
	}
	if config.Certificate, err = pair.TLS(); err != nil {
		return err
	}
	config.Node, config.Client, config.Runtime, config.ClientCAs = n.Name, n.client, n.runtime, secrets.Cluster.Pool()
	s, err := server.New(config)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", netip.AddrPortFrom(address, server.Port).String())
	if err != nil {
		return fmt.Errorf("serve node %s: %w", n.Name, err)
	}
	return s.Serve(ctx, listener)
}
