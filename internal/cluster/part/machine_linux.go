package part

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/network/clusterdns"
	"github.com/coracle/coracle/internal/network/failover"
	"github.com/coracle/coracle/internal/network/overlay"
	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/runtime/image/registry"
)

const resolvConf = "/etc/resolv.conf"

// machineAgent is a joined machine's agent. Beside what every agent does, it keeps
// the machine enrolled, in touch with a server and with the other machines, and pulls its images.
// It ends when lifeline does.
func machineAgent(ctx context.Context, dir spec.Dir, lifeline *os.File, shutdown <-chan struct{}) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = lifeline.Read(make([]byte, 1)) // nothing is ever written
		stop()
	}()
	machine, err := dir.LoadMachine()
	if err != nil {
		return err
	}
	alone, err := filelock.Wait(ctx, dir.Node(machine.Node.Name).Run(), func() { klog.FromContext(ctx).Info("Waiting for the last agent to end") })
	if err != nil {
		return err
	}
	defer alone.Close()
	member, err := enrol.Open(string(dir))
	if err != nil {
		return err
	}
	servers := failover.New(member.Servers, member.Transport)
	at, err := machineSite(ctx, dir, machine, member, servers)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(at.api)
	if err != nil {
		return fmt.Errorf("make the overlay's client: %w", err)
	}
	tunnel, err := overlay.Open(overlay.Config{Plan: at.plan, Address: at.address, Pods: at.pods, Record: dir.NetworkRecord()})
	if err != nil {
		return err
	}
	defer tunnel.Close()
	at.mtu = tunnel.MTU()

	pulls := registry.Settings{Offline: machine.Offline, Insecure: machine.InsecureRegistries, Mirrors: machine.RegistryMirrors}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return member.Run(ctx) })
	group.Go(func() error { return servers.Run(ctx) })
	group.Go(func() error { return tunnel.Run(ctx, client) })
	group.Go(func() error { return pull(ctx, at.store, pulls, at.pullDir) })
	group.Go(func() error {
		err := runAgent(ctx, at, shutdown)
		if err == nil {
			stop()
		}
		return err
	})
	return group.Wait()
}

func machineSite(ctx context.Context, dir spec.Dir, machine *spec.Machine, member *enrol.Member, servers *failover.Pool) (at site, err error) {
	grant := member.Grant()
	api := &rest.Config{
		Host: "https://" + enrol.ServerName, Transport: servers.Transport(),
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf}, QPS: -1,
	}
	at = site{
		Node: machine.Node, timeScale: grant.TimeScale,
		dir: dir.Node(grant.Name), pullDir: dir.Node(grant.Name).Run(),
		root: "/", aliases: dir.Node(grant.Name).MachineAliases(), volumes: spec.LocalVolumesPath,
		api: api, proxyAPI: api, authority: member.Authority(), certificate: member.Serving(),
		plan: grant.Network, address: grant.Address, pods: grant.PodRange, otherNames: clusterdns.System(resolvConf),
	}
	if at.resolver, err = (settings.Files{Root: at.root}).ReadResolver(resolvConf); err != nil {
		klog.FromContext(ctx).Error(err, "Pods get no search domains from the machine")
		at.resolver = new(settings.Resolver)
	}
	if machine.Offline {
		at.otherNames, at.resolver.Servers = clusterdns.Offline, nil
	}
	at.resolver.Servers = resolversForPods(at.resolver.Servers, grant.Network.DNS())
	at.store, err = image.Open(dir.Home().Images())
	return at, err
}

// resolversForPods gives the machine's resolvers if pods can reach them all. A stub on
// loopback, such as systemd-resolved's, or one on IPv6 is reached through the node's own DNS.
func resolversForPods(servers []string, nodeDNS netip.Addr) []string {
	outOfReach := func(server string) bool {
		addr, err := netip.ParseAddr(server)
		return err != nil || !addr.Is4() || addr.IsLoopback() || addr.IsUnspecified()
	}
	if len(servers) == 0 || slices.ContainsFunc(servers, outOfReach) {
		return []string{nodeDNS.String()}
	}
	return servers
}
