package part

import (
	"crypto/x509"
	"fmt"
	"net/netip"
	"path/filepath"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/clusterdns"
	"github.com/coracle/coracle/internal/network/edge"
	netnode "github.com/coracle/coracle/internal/network/node"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/timescale"
)

// site is where an agent finds itself: all that differs between a local node and a joined machine.
type site struct {
	spec.Node
	timeScale timescale.Scale
	openShift bool

	dir spec.NodeDir
	// root is what a hostPath of / means, but for the aliases.
	root    string
	aliases map[string]string
	// volumes is set if the control plane asks the agent to remove local-path volumes.
	volumes string
	store   *image.Store
	// pullDir has the socket of whoever pulls images.
	pullDir string

	// api is for the agent, and proxyAPI for its Service proxy and DNS.
	api, proxyAPI *rest.Config
	authority     *x509.CertPool
	certificate   *pki.Renewing

	plan    addressing.Plan
	address netip.Addr
	pods    netip.Prefix
	mtu     int
	// resolver is the node's own resolv.conf, and otherNames resolves what is not the cluster's.
	resolver   *settings.Resolver
	otherNames clusterdns.Resolver
}

// proxyIdentity is upstream's user for whatever follows Services and their endpoints.
func proxyIdentity() pki.Identity { return pki.Identity{User: "system:kube-proxy"} }

// localSite is a node of a local cluster.
func localSite(dir spec.Dir, name string) (at site, err error) {
	s, err := load(dir)
	if err != nil {
		return at, err
	}
	cluster, secrets := s.cluster, s.secrets
	node, found := cluster.Node(name)
	if !found {
		return at, fmt.Errorf("cluster %s has no node %s", dir.Name(), name)
	}
	plan, root := cluster.Network, dir.Node(name).Root()
	at = site{
		Node: node, timeScale: cluster.TimeScale, openShift: cluster.OpenShift, authority: secrets.Cluster.Pool(),
		dir: dir.Node(name), pullDir: dir.Run(),
		root: root, aliases: map[string]string{"/proc": "/proc", "/sys": "/sys", "/var/run": filepath.Join(root, "run")},
		plan: plan, address: plan.Node(node.Index), pods: plan.PodRange(node.Index),
		resolver:   &settings.Resolver{Servers: []string{plan.Gateway().String()}},
		otherNames: clusterdns.Relay(edge.Resolver(plan).String()),
	}
	id := pki.Identity{User: "system:node:" + name, Groups: []string{"system:nodes"}}
	if at.api, err = s.clientConfig(id); err != nil {
		return at, err
	}
	if at.proxyAPI, err = s.clientConfig(proxyIdentity()); err != nil {
		return at, err
	}
	id.Hosts = []string{name, at.address.String()}
	if at.certificate, err = secrets.Cluster.Renewing(id); err != nil {
		return at, err
	}
	at.store, err = image.Open(dir.Home().Images())
	return at, err
}

// network makes the node's Service proxy and DNS server.
func (at site) network() (*netnode.Network, error) {
	client, err := kubernetes.NewForConfig(at.proxyAPI)
	if err != nil {
		return nil, fmt.Errorf("make the Service proxy's client: %w", err)
	}
	return netnode.New(netnode.Config{Client: client, Plan: at.plan, Name: at.Name, Address: at.address, Pods: at.pods, OtherNames: at.otherNames})
}
