package part

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/coracle/coracle/internal/agent/server"
	"github.com/coracle/coracle/internal/agent/stats"
)

// serve runs the node's HTTPS API, on the node's own address.
func (n *realNode) serve(ctx context.Context, pods server.Pods, resources *resources) error {
	s, err := server.New(server.Config{
		Node: n.Name, Pods: pods, Runtime: n.runtime, Configz: resources.configz,
		Disk:   stats.Disk{Left: resources.monitor.Disk, Volumes: n.files.Paths},
		Client: n.client, ClientCAs: n.authority, Certificate: n.certificate, PodRange: n.pods, Volumes: n.volumes,
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", netip.AddrPortFrom(n.address, server.Port).String())
	if err != nil {
		return fmt.Errorf("serve node %s: %w", n.Name, err)
	}
	return s.Serve(ctx, listener)
}
