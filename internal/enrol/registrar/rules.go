package registrar

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/network/addressing"
)

func refuse(format string, args ...any) error { return enrol.Refusal(fmt.Sprintf(format, args...)) }

// checkApplication keeps a machine from a name or an address with which it could pose as the API.
func checkApplication(a enrol.Application, network addressing.Plan, servers []Server, from netip.Addr) error {
	_, notAddress := netip.ParseAddr(a.Name)
	switch {
	case len(a.Machine) < 16:
		return refuse("the machine's secret is too short to tell it from another; leave, and join again")
	case len(a.Name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(a.Name)) > 0 || notAddress == nil:
		return refuse("%.80q cannot be a node's name: use a host name of up to 63 lower-case letters, digits, - and .", a.Name)
	case slices.Contains([]string{"localhost", "kubernetes", "kubernetes.default"}, a.Name) ||
		strings.HasSuffix(a.Name, ".svc") || strings.HasSuffix(a.Name, ".cluster.local"):
		return refuse("the node name %q is reserved for the API and for Services; choose another", a.Name)
	case !a.Address.Is4() || !a.Address.IsGlobalUnicast():
		return refuse("%s cannot be a node's address: it needs an IPv4 address that the other machines reach", a.Address)
	case network.Contains(a.Address):
		return refuse("the node's address %s lies in the cluster's pod range %s or Service range %s, which no machine may use", a.Address, network.Pods, network.Services)
	case a.Labels[corev1.LabelHostname] != "" && a.Labels[corev1.LabelHostname] != a.Name:
		return refuse("the label %s is the node's name, and cannot be set", corev1.LabelHostname)
	}
	for _, key := range slices.Sorted(maps.Keys(a.Labels)) {
		if enrol.ReservedLabel(key) {
			return refuse("a node may not give itself the label %.320s; an administrator can, with: kubectl label node %s", key, a.Name)
		}
	}
	// A server's own machine may be a node. It holds the authority's key anyway.
	if from == a.Address && slices.ContainsFunc(servers, func(s Server) bool { return s.Address.Addr() == from }) {
		return nil
	}
	for _, server := range servers {
		for _, host := range append(slices.Clone(server.Hosts), server.Address.Addr().String()) {
			if host == a.Name || host == a.Address.String() {
				return refuse("%s is in the certificate of the server at %s, so only a server's own machine may be a node by it, joining from its own address",
					host, server.Address)
			}
		}
	}
	return nil
}

func checkAddressIsFree(a enrol.Application, nodes []corev1.Node) error {
	address := a.Address.String()
	for i := range nodes {
		if node := &nodes[i]; node.Name != a.Name && node.Annotations[enrol.AddressAnnotation] == address {
			return refuse("the address %s is already in use by node %q; if that node is gone for good, first run: kubectl delete node %[2]s", address, node.Name)
		}
	}
	return nil
}

// freeRange is the lowest pod range that overlaps no node's.
func freeRange(network addressing.Plan, nodes []corev1.Node) (netip.Prefix, error) {
	size := network.PodRange(0).Bits()
	taken := map[netip.Prefix]bool{}
	var larger []netip.Prefix
	for i := range nodes {
		for _, text := range nodes[i].Spec.PodCIDRs {
			if used, err := netip.ParsePrefix(text); err == nil && used.Bits() < size {
				larger = append(larger, used)
			} else if err == nil {
				taken[netip.PrefixFrom(used.Addr(), size).Masked()] = true
			}
		}
	}
	count := 1 << (size - network.Pods.Bits())
	for i := range count {
		if pods := network.PodRange(i); !taken[pods] && !slices.ContainsFunc(larger, pods.Overlaps) {
			return pods, nil
		}
	}
	return netip.Prefix{}, refuse("the cluster is full: its pod range %s has room for %d nodes; delete a node that is gone", network.Pods, count)
}
