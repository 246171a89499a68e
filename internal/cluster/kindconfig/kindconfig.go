// Package kindconfig reads kind's Cluster file.
package kindconfig

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/textfile"
)

const apiVersion = "kind.x-k8s.io/v1alpha4"

// Config is what a file asks for.
type Config struct {
	// Name is empty if the file gives none.
	Name    string
	API     netip.AddrPort
	Network addressing.Plan
	// Nodes have no names or indexes yet. The control plane is first.
	Nodes []spec.Node
	// Warnings name the settings that Coracle does not act on.
	Warnings []string
}

// Read reads a file. Errors and warnings start with its name and the line.
func Read(path string) (*Config, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the cluster config: %w", err)
	}
	return Parse(path, text)
}

// Parse reads the text of the file with this name.
func Parse(name string, text []byte) (*Config, error) {
	documents, err := textfile.Documents(text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(documents) == 0:
		return nil, fmt.Errorf("%s: it is empty; a cluster config starts with \"kind: Cluster\" and \"apiVersion: %s\"", name, apiVersion)
	case len(documents) > 1:
		return nil, fmt.Errorf("%s: line %d: a cluster config is one YAML document, and a second starts here", name, documents[1].Line)
	}
	f := &file{name: name, lines: map[string]int{}}
	root := documents[0].Content[0]
	var meta v1alpha4.TypeMeta
	if root.Decode(&meta) == nil && meta != (v1alpha4.TypeMeta{Kind: "Cluster", APIVersion: apiVersion}) {
		return nil, fmt.Errorf("%s: line %d: want \"kind: Cluster\" and \"apiVersion: %s\", and found kind %q and apiVersion %q",
			name, root.Line, apiVersion, meta.Kind, meta.APIVersion)
	}
	var cluster v1alpha4.Cluster
	if f.check(root, reflect.TypeOf(cluster), ""); f.err != nil {
		return nil, f.err
	}
	if err := root.Decode(&cluster); err != nil {
		return nil, fmt.Errorf("%s: %s", name, strings.TrimSpace(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:")))
	}
	config := f.cluster(cluster)
	if f.err != nil {
		return nil, f.err
	}
	config.Warnings = f.warnings
	return config, nil
}

func (f *file) cluster(in v1alpha4.Cluster) *Config {
	f.unused("featureGates", len(in.FeatureGates) > 0, "Coracle has the features that are on by default")
	f.unused("runtimeConfig", len(in.RuntimeConfig) > 0, "Coracle serves the generally available APIs")
	f.unused("kubeadmConfigPatches", len(in.KubeadmConfigPatches) > 0, noKubeadm)
	f.unused("kubeadmConfigPatchesJSON6902", len(in.KubeadmConfigPatchesJSON6902) > 0, noKubeadm)
	const noContainerd = "Coracle has no containerd; see --registry-mirror and --insecure-registry"
	f.unused("containerdConfigPatches", len(in.ContainerdConfigPatches) > 0, noContainerd)
	f.unused("containerdConfigPatchesJSON6902", len(in.ContainerdConfigPatchesJSON6902) > 0, noContainerd)
	if err := spec.CheckName(in.Name); in.Name != "" && err != nil {
		f.fail("name", "%v", err)
	}
	config := &Config{Name: in.Name, Nodes: f.nodes(in.Nodes), Network: f.network(in.Networking)}
	config.API = netip.AddrPortFrom(
		f.address("networking.apiServerAddress", in.Networking.APIServerAddress),
		f.hostPort("networking.apiServerPort", in.Networking.APIServerPort))
	if err := config.Network.Validate(len(config.Nodes)); err != nil {
		f.fail("networking", "%v", err)
	}
	return config
}

func (f *file) network(in v1alpha4.Networking) addressing.Plan {
	switch in.IPFamily {
	case "", v1alpha4.IPv4Family, v1alpha4.IPv6Family, v1alpha4.DualStackFamily:
		f.unused("networking.ipFamily", in.IPFamily != "" && in.IPFamily != v1alpha4.IPv4Family, "Coracle's network is IPv4")
	default:
		f.fail("networking.ipFamily", "%q is not ipv4, ipv6 or dual", in.IPFamily)
	}
	f.unused("networking.disableDefaultCNI", in.DisableDefaultCNI, "the pod network is built in")
	f.unused("networking.kubeProxyMode", in.KubeProxyMode != "" && in.KubeProxyMode != v1alpha4.NFTablesProxyMode, "Services are built in, on nftables")
	f.unused("networking.dnsSearch", in.DNSSearch != nil, "set dnsConfig on the pods that need it")
	plan := addressing.Default()
	plan.Pods = f.subnet("networking.podSubnet", in.PodSubnet, plan.Pods)
	plan.Services = f.subnet("networking.serviceSubnet", in.ServiceSubnet, plan.Services)
	return plan
}

// subnet takes the IPv4 range of a list such as a dual-stack cluster has.
func (f *file) subnet(path, list string, chosen netip.Prefix) netip.Prefix {
	if list == "" {
		return chosen
	}
	found := false
	for text := range strings.SplitSeq(list, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		switch {
		case err != nil:
			f.fail(path, "%q is not a range such as %s", text, chosen)
		case !prefix.Addr().Is4() || found:
			f.warn(path, "the range %s is not acted on: Coracle uses one IPv4 range", prefix)
		default:
			chosen, found = prefix.Masked(), true
		}
	}
	return chosen
}

// address is on loopback unless the user asks for more.
func (f *file) address(path, text string) netip.Addr {
	if text == "" {
		return spec.Loopback()
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		f.fail(path, "%q is not an IP address", text)
	}
	return address
}

// hostPort turns both of kind's ways to ask for any free port, 0 and -1, into 0.
func (f *file) hostPort(path string, port int32) uint16 {
	if port == 0 || port == -1 {
		return 0
	}
	return f.port(path, port)
}

func (f *file) port(path string, port int32) uint16 {
	if port < 1 || port > 65535 {
		f.fail(path, "%d is not a port from 1 to 65535", port)
	}
	return uint16(port)
}
