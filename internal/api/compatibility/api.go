package compatibility

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func api() area {
	const noFairness = "requests are limited only by how many are in flight"
	return area{
		title: "API server",
		inert: []inert{
			inertKind[*flowcontrolv1.FlowSchema](noFairness),
			inertKind[*flowcontrolv1.PriorityLevelConfiguration](noFairness),
			inertKind[*networkingv1.ServiceCIDR]("cluster IPs come from the cluster's one Service range"),
			inertKind[*networkingv1.IPAddress]("cluster IPs are tracked by the Services that hold them"),
			inertField("metadata.annotations[kubernetes.io/enforce-mountable-secrets]", "pods may mount any Secret of their namespace",
				func(account *corev1.ServiceAccount) bool {
					return account.Annotations["kubernetes.io/enforce-mountable-secrets"] == "true"
				}),
			inertField("spec.hard[CLASS.deviceclass.resource.k8s.io/devices]", "devices are not counted", func(quota *corev1.ResourceQuota) bool {
				for name := range quota.Spec.Hard {
					if strings.HasSuffix(string(name), corev1.ResourceClaimsPerClass) {
						return true
					}
				}
				return false
			}),
		},
		differences: []difference{
			{"Controllers and the scheduler act as `system:apiserver`, and the roles `system:controller:*`, `system:kube-controller-manager`, `system:node` and those for approving nodes do not exist.",
				"They run inside the API server's process. Webhooks and policies that match on the user see that name."},
			{"A new role, binding, LimitRange, class or webhook is in force for the next request.",
				"The write is answered once the admission caches have it. Upstream has a short delay."},
			{"With one server, each controller hears of changes in the order of their writes. So the scheduler knows of a cordon before it places a later pod.",
				"Upstream follows each kind by itself, and relies on being slower than its watches."},
			{"Service account tokens are signed with ES256, and those of pods last the hour that they ask for.",
				"An RSA key takes longer to make than the cluster takes to start. Upstream's extension to a year is for old clients."},
			{"A node that registers as Ready gets no not-ready taint.", "The taint would be removed at once."},
			{"A local node may choose its own labels when it registers, `node-role.kubernetes.io/*` included. Any node may read other nodes and endpoints.",
				"No kubeadm labels it afterwards, and its agent also does the work of kube-proxy and DNS."},
			{"Deleting a joined machine's Node revokes its certificate, and a node cannot change its Node's finalizers.",
				"The server gives out the Node's pod range, so the machine cannot make the Node again. It joins again with a token."},
			{"A list of a kind with more than 2,000 objects gets a 429 with `Retry-After` if the watch cache is three seconds behind.",
				"Kubernetes 1.34 reads them all from etcd, which puts a busy server further behind."},
			{"There are no IPAddress, FlowSchema or PriorityLevelConfiguration objects unless you make them, and no `kube-apiserver` Lease.",
				"The parts of upstream that write them do not run."},
			{"Services are IPv4 only. `PreferDualStack` gives one address and `RequireDualStack` is refused, as on any single-stack cluster.",
				"The cluster has one Service range."},
			{"An APIService for a built-in group, such as metrics-server's, is stored without its `spec.service`.",
				"The built-in group keeps answering, so the usual manifests do no harm."},
			{"The addresses in `/openapi/v3` carry no hash. An aggregated API's server is asked for its schemas when a client asks, not polled.",
				"Documents are built on first use. Clients check their copies by ETag."},
			{"There is no audit log, encryption at rest, bootstrap token or OpenID Connect sign-in.", "Upstream has none without flags or kubeadm."},
		},
	}
}
