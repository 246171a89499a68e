package compatibility

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func network() area {
	isLoopback := func(text string) bool {
		addr, err := netip.ParseAddr(text)
		return err == nil && addr.Is4() && addr.IsLoopback()
	}
	bandwidth := func(annotation string) inert {
		return inertField("metadata.annotations["+annotation+"]", "a pod's traffic is not shaped",
			func(pod *corev1.Pod) bool { return pod.Annotations[annotation] != "" })
	}
	return area{
		title: "Network",
		inert: []inert{
			inertKind[*networkingv1.NetworkPolicy]("every pod can reach every other"),
			inertKind[*networkingv1.Ingress]("no ingress controller is built in, so it routes nothing unless you install one"),
			inertField("spec.loadBalancerIP", "only an address in 127.0.0.0/8 can be chosen, so the Service gets one of the cluster's own",
				func(service *corev1.Service) bool {
					ip := service.Spec.LoadBalancerIP
					return ip != "" && !isLoopback(ip) && service.Spec.LoadBalancerClass == nil
				}),
			inertPodField("containers[].ports[].hostIP", "a host port on the node's loopback does not answer", func(spec *corev1.PodSpec) bool {
				return !spec.HostNetwork && slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
					return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 && isLoopback(port.HostIP) })
				})
			}),
			bandwidth("kubernetes.io/ingress-bandwidth"),
			bandwidth("kubernetes.io/egress-bandwidth"),
		},
		differences: []difference{
			{"There are no kube-proxy or CoreDNS pods, and no Corefile. The `kube-dns` Service has no endpoints, and changes to it have no effect.",
				"Each node's agent does their work, so that no system pod has to start first."},
			{"DNS records have a TTL of 5 s, where kubeadm's have 30 s. An address with a pod's hostname has no second, dashed, PTR record.",
				"A query never leaves the node, and resolvers show only one name for an address."},
			{"A load balancer's address is on the user's loopback. Pods cannot use it.", "Only loopback needs no change to the machine's routes."},
			{"A published port goes straight to any ready pod, which sees the gateway's address as the client's. `externalTrafficPolicy` acts only on connections to a node.",
				"The way in then works whichever nodes are down."},
			{"`loadBalancerSourceRanges` is not checked for an address that another load balancer gave.", "That load balancer is left to check it."},
			{"Node ports and host ports answer on the node's address, and not on its loopback.", "Upstream's nftables proxy does the same for node ports."},
			{"A `hostNetwork` pod cannot listen on port 53 of all addresses. It can on the node's own address, and `hostPort: 53` works.",
				"The node's DNS server holds that port on the `kube-dns` address."},
			{"Only TCP and UDP enter or leave the cluster, so `ping` to the outside fails.", "Traffic is carried by ordinary sockets."},
			{"A slice that mirrors Endpoints has a name that ends in eight fixed characters.", "A stale cache then cannot make it twice."},
		},
	}
}
