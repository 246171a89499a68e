package part

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/edge"
	"github.com/coracle/coracle/internal/network/publish"
)

// Host is the process that stays in the user's network. It publishes ports,
// carries the pods' outbound traffic and pulls images.
func Host(ctx context.Context, dir spec.Dir, fabric *os.File) error {
	s, err := load(dir)
	if err != nil {
		return err
	}
	cluster := s.cluster
	client, err := s.fabricClient(fabric)
	if err != nil {
		return err
	}
	network, err := edge.New(edge.Config{
		Fabric: fabric, Plan: cluster.Network, Client: client,
		Offline: cluster.Offline, RunDir: dir.Run(), Mappings: portMappings(cluster),
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return network.Run(ctx) })
	group.Go(func() error { return serveImages(ctx, dir) })
	group.Go(func() error { return upkeep(ctx, dir) })
	// A node that is added later has no mappings, so there are only ever fewer.
	if len(portMappings(cluster)) > 0 {
		group.Go(func() error { return followMappings(ctx, dir, network.SetMappings) })
	}
	return group.Wait()
}

// fabricClient reaches the API server inside the fabric, from outside it.
func (s stored) fabricClient(fabric *os.File) (kubernetes.Interface, error) {
	config, err := s.clientConfigThrough(proxyIdentity(), func(ctx context.Context, network, address string) (net.Conn, error) {
		return netns.Dial(ctx, fabric, network, address)
	})
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("make the host process's client: %w", err)
	}
	return client, nil
}

func portMappings(cluster *spec.Cluster) []publish.Mapping {
	var mappings []publish.Mapping
	for _, node := range cluster.Nodes {
		for _, port := range node.Ports {
			mappings = append(mappings, publish.Mapping{
				Node: node.Name, Protocol: corev1.Protocol(port.Protocol), Listen: port.Listen,
				To: netip.AddrPortFrom(cluster.Network.Node(node.Index), port.NodePort),
			})
		}
	}
	return mappings
}

// followMappings withdraws the mappings of a node that is removed, whose address the next node may get.
func followMappings(ctx context.Context, dir spec.Dir, set func([]publish.Mapping)) error {
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		defer watcher.Close()
		err = watcher.Add(string(dir))
	}
	if err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	for {
		if cluster, err := dir.Load(); err != nil {
			klog.FromContext(ctx).Error(err, "Keeping the port mappings as they are")
		} else {
			set(portMappings(cluster))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-watcher.Events:
		case <-watcher.Errors: // events were lost
		}
	}
}
