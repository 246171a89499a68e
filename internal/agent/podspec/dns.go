package podspec

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// DNS is where a node's pods send their queries.
type DNS struct {
	// Cluster is the address of the cluster's DNS, and Domain the zone that it serves.
	Cluster, Domain string
	// Servers, Searches and Options are the node's own resolv.conf, for dnsPolicy Default.
	Servers, Searches, Options []string
}

// What a resolver can take.
const (
	maxNameservers = 3
	maxSearches    = 32
)

// Config applies a pod's dnsPolicy and dnsConfig. The warnings name what was left out.
func (d DNS) Config(pod *v1.Pod) (config *cri.DNSConfig, warnings []string) {
	config = &cri.DNSConfig{}
	switch policy := pod.Spec.DNSPolicy; {
	case policy == v1.DNSNone:
	case policy == v1.DNSDefault, pod.Spec.HostNetwork && policy != v1.DNSClusterFirstWithHostNet:
		config.Servers, config.Searches, config.Options = d.Servers, d.Searches, slices.Clone(d.Options)
	default:
		config.Servers, config.Options = []string{d.Cluster}, []string{"ndots:5"}
		config.Searches = union([]string{pod.Namespace + ".svc." + d.Domain, "svc." + d.Domain, d.Domain}, d.Searches)
	}
	if extra := pod.Spec.DNSConfig; extra != nil {
		config.Servers, config.Searches = union(config.Servers, extra.Nameservers), union(config.Searches, extra.Searches)
		for _, option := range extra.Options {
			config.Options = setOption(config.Options, option)
		}
	}
	if len(config.Servers) > maxNameservers {
		config.Servers = config.Servers[:maxNameservers]
		warnings = append(warnings, "Nameserver limits were exceeded, some nameservers have been omitted, the applied nameserver line is: "+strings.Join(config.Servers, " "))
	}
	if len(config.Searches) > maxSearches {
		config.Searches = config.Searches[:maxSearches]
		warnings = append(warnings, "Search Line limits were exceeded, some search paths have been omitted, the applied search line is: "+strings.Join(config.Searches, " "))
	}
	return config, warnings
}

func union(first, second []string) (all []string) {
	for _, item := range slices.Concat(first, second) {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

func setOption(options []string, option v1.PodDNSConfigOption) []string {
	options = slices.DeleteFunc(options, func(old string) bool {
		name, _, _ := strings.Cut(old, ":")
		return name == option.Name
	})
	if option.Value == nil || *option.Value == "" {
		return append(options, option.Name)
	}
	return append(options, option.Name+":"+*option.Value)
}

const loopbackHosts = `127.0.0.1	localhost
::1	localhost ip6-localhost ip6-loopback
fe00::0	ip6-localnet
fe00::0	ip6-mcastprefix
fe00::1	ip6-allnodes
fe00::2	ip6-allrouters
`

// Hosts is the content of a pod's /etc/hosts.
func Hosts(pod *v1.Pod, podIP, clusterDomain string) []byte {
	header := "# Kubernetes-managed hosts file.\n"
	short, full := hostname(pod, clusterDomain)
	if pod.Spec.HostNetwork {
		header, short, full = "# Kubernetes-managed hosts file (host network).\n", pod.Spec.NodeName, ""
	}
	if full != "" {
		short = full + "\t" + short
	}
	hosts := fmt.Appendf(nil, "%s%s%s\t%s\n", header, loopbackHosts, podIP, short)
	if len(pod.Spec.HostAliases) > 0 {
		hosts = append(hosts, "\n# Entries added by HostAliases.\n"...)
	}
	for _, alias := range pod.Spec.HostAliases {
		hosts = fmt.Appendf(hosts, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	return hosts
}
