package overlay

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/network/iface"
)

// inspection is how often the link and the rules are looked for.
const inspection = 5 * time.Second

// peer is all that the tunnel needs to know of a node. It stands for the Node in the informer.
type peer struct {
	metav1.ObjectMeta
	pods    netip.Prefix
	address netip.Addr
}

func toPeer(obj any) (any, error) {
	node, ok := obj.(*corev1.Node)
	if !ok {
		return obj, nil
	}
	p := &peer{ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion}}
	p.pods, _ = netip.ParsePrefix(node.Spec.PodCIDR) // a node without one has no pods to reach
	for _, address := range node.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil && addr.Is4() && address.Type == corev1.NodeInternalIP {
			p.address = addr
			break
		}
	}
	return p, nil
}

// Run keeps a route to every other node's pods until ctx ends. The routes stay after that.
// It fails if another program removes the link or the rules, so that the caller starts afresh.
func (o *Overlay) Run(ctx context.Context, client kubernetes.Interface) error {
	nodes := coreinformers.NewNodeInformer(client, 0, nil)
	if err := nodes.SetTransform(toPeer); err != nil {
		return err
	}
	loop := controller.NewLoop("overlay", 1, func(context.Context, controller.Key) (time.Time, error) {
		return time.Time{}, o.setPeers(o.reachable(nodes.GetStore().List()))
	})
	controller.Watch(loop, nodes, func(old, cur *peer) {
		if old == nil || cur == nil || old.pods != cur.pods || old.address != cur.address {
			loop.Add(controller.Key{})
		}
	})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { nodes.RunWithContext(ctx); return nil })
	group.Go(func() error { return loop.Run(ctx) })
	group.Go(func() error { return o.guard(ctx) })
	return group.Wait()
}

// reachable maps the other nodes' pod ranges to their addresses. No Node can draw traffic from outside the cluster's range.
func (o *Overlay) reachable(nodes []any) map[netip.Prefix]netip.Addr {
	peers, all := map[netip.Prefix]netip.Addr{}, o.config.Plan.Pods
	for _, node := range nodes {
		p := node.(*peer)
		if p.address.IsValid() && p.pods.Bits() == o.config.Pods.Bits() && all.Contains(p.pods.Addr()) && !p.pods.Overlaps(o.config.Pods) {
			peers[p.pods.Masked()] = p.address
		}
	}
	return peers
}

func (o *Overlay) routes() ([]netlink.Route, error) {
	routes, err := iface.Whole(func() ([]netlink.Route, error) { return netlink.RouteList(o.link, unix.AF_INET) })
	if err != nil {
		return nil, fmt.Errorf("list the routes of link %s: %w", linkName, err)
	}
	return routes, nil
}

// setPeers compares with the kernel, so that it also forgets the nodes that left while no agent ran.
func (o *Overlay) setPeers(peers map[netip.Prefix]netip.Addr) error {
	routes, err := o.routes()
	for _, route := range routes {
		if pods := toPrefix(route.Dst); route.Protocol == routeOwner && route.Gw != nil && !peers[pods].IsValid() {
			err = errors.Join(err, o.removePeer(pods))
		}
	}
	for pods, address := range peers {
		err = errors.Join(err, o.addPeer(pods, address))
	}
	return err
}

// entries lead from a pod range to its gateway, from that to a hardware address, and from that to the machine.
func (o *Overlay) entries(pods netip.Prefix, machine netip.Addr) (route netlink.Route, neighbour, tunnel netlink.Neigh) {
	route = o.route(pods)
	route.Gw, route.Flags = gateway(pods).AsSlice(), int(netlink.FLAG_ONLINK)
	neighbour = netlink.Neigh{LinkIndex: route.LinkIndex, State: netlink.NUD_PERMANENT, IP: route.Gw, HardwareAddr: hardwareAddr(pods)}
	tunnel = neighbour
	tunnel.Family, tunnel.Flags, tunnel.IP = unix.AF_BRIDGE, netlink.NTF_SELF, machine.AsSlice()
	return route, neighbour, tunnel
}

func (o *Overlay) addPeer(pods netip.Prefix, machine netip.Addr) error {
	route, neighbour, tunnel := o.entries(pods, machine)
	if err := errors.Join(netlink.NeighSet(&tunnel), netlink.NeighSet(&neighbour)); err != nil {
		return fmt.Errorf("lead %s to machine %s: %w", pods, machine, err)
	}
	return iface.Route(route)
}

func (o *Overlay) removePeer(pods netip.Prefix) error {
	// To the kernel, the unspecified address stands for whichever machine the entry has.
	route, neighbour, tunnel := o.entries(pods, netip.IPv4Unspecified())
	if err := errors.Join(netlink.RouteDel(&route), netlink.NeighDel(&neighbour), netlink.NeighDel(&tunnel)); err != nil {
		return fmt.Errorf("remove the way to %s: %w", pods, err)
	}
	return nil
}

// guard notices a firewall's reload, which often flushes every table, and a link that was taken down.
func (o *Overlay) guard(ctx context.Context) error {
	ticks := time.NewTicker(inspection)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks.C:
		}
		exists, tableErr := o.table.Exists()
		routes, routesErr := o.routes()
		on, sysctlErr := readLine(sysctlRoot + forwarding)
		switch err := errors.Join(tableErr, routesErr, sysctlErr); {
		case err != nil:
			return fmt.Errorf("inspect the machine's network: %w", err)
		case !exists:
			return errors.New("another program has removed Coracle's nftables rules")
		case len(routes) == 0:
			return fmt.Errorf("another program has removed link %s or its routes", linkName)
		case on == "0":
			return errors.New("another program has switched net.ipv4.ip_forward off")
		}
	}
}
