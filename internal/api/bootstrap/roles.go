package bootstrap

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/authz"
)

const (
	read      = "get list watch"
	write     = "create delete deletecollection patch update"
	readWrite = "create delete deletecollection get list patch update watch"
)

func role(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: defaultsMeta(name), Rules: rules}
}

func urls(verb, paths string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{verb}, NonResourceURLs: strings.Fields(paths)}
}

// userRoles are admin, edit and view, each of which includes the next. They
// start with the rules that the aggregation controller would give them.
func userRoles() []*rbacv1.ClusterRole {
	roles := []*rbacv1.ClusterRole{role("cluster-admin", authz.Rule("*", "*", "*"), urls("*", "*"))}
	var lesser *rbacv1.ClusterRole
	for _, part := range []*rbacv1.ClusterRole{viewPart(), editPart(), adminPart()} {
		name := strings.TrimPrefix(part.Name, "system:aggregate-to-")
		whole := role(name, part.Rules...)
		whole.AggregationRule = &rbacv1.AggregationRule{
			ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateLabel + name: "true"}}},
		}
		part.Labels[aggregateLabel+name] = "true"
		if lesser != nil {
			lesser.Labels[aggregateLabel+name] = "true"
			whole.Rules = slices.Concat(part.Rules, lesser.Rules)
			if lesser.Name < part.Name { // the controller's order
				whole.Rules = slices.Concat(lesser.Rules, part.Rules)
			}
		}
		roles, lesser = append(roles, part, whole), whole
	}
	return roles
}

func viewPart() *rbacv1.ClusterRole {
	rule := authz.Rule
	return role("system:aggregate-to-view",
		rule(read, "", "configmaps endpoints persistentvolumeclaims persistentvolumeclaims/status pods replicationcontrollers "+
			"replicationcontrollers/scale serviceaccounts services services/status"),
		rule(read, "", "bindings events limitranges namespaces/status pods/log pods/status replicationcontrollers/status resourcequotas resourcequotas/status"),
		rule(read, "", "namespaces"),
		rule(read, "discovery.k8s.io", "endpointslices"),
		rule(read, "apps", "controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status "+
			"replicasets replicasets/scale replicasets/status statefulsets statefulsets/scale statefulsets/status"),
		rule(read, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
		rule(read, "batch", "cronjobs cronjobs/status jobs jobs/status"),
		rule(read, "extensions", "daemonsets daemonsets/status deployments deployments/scale deployments/status ingresses ingresses/status "+
			"networkpolicies replicasets replicasets/scale replicasets/status replicationcontrollers/scale"),
		rule(read, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
		rule(read, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
		rule(read, "resource.k8s.io", "resourceclaims resourceclaims/status resourceclaimtemplates"),
	)
}

func editPart() *rbacv1.ClusterRole {
	rule := authz.Rule
	return role("system:aggregate-to-edit",
		rule(read, "", "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"),
		rule("impersonate", "", "serviceaccounts"),
		rule(write, "", "pods pods/attach pods/exec pods/portforward pods/proxy"),
		rule("create", "", "pods/eviction"),
		rule(write, "", "configmaps events persistentvolumeclaims replicationcontrollers replicationcontrollers/scale secrets serviceaccounts services services/proxy"),
		rule("create", "", "serviceaccounts/token"),
		rule(write, "apps", "daemonsets deployments deployments/rollback deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale"),
		rule(write, "autoscaling", "horizontalpodautoscalers"),
		rule(write, "batch", "cronjobs jobs"),
		rule(write, "extensions", "daemonsets deployments deployments/rollback deployments/scale ingresses networkpolicies replicasets "+
			"replicasets/scale replicationcontrollers/scale"),
		rule(write, "policy", "poddisruptionbudgets"),
		rule(write, "networking.k8s.io", "ingresses networkpolicies"),
		rule(readWrite, "coordination.k8s.io", "leases"),
		rule(write, "resource.k8s.io", "resourceclaims resourceclaimtemplates"),
	)
}

func adminPart() *rbacv1.ClusterRole {
	return role("system:aggregate-to-admin",
		authz.Rule("create", "authorization.k8s.io", "localsubjectaccessreviews"),
		authz.Rule(readWrite, rbacv1.GroupName, "rolebindings roles"),
	)
}

// systemRoles are those that everyone is bound to, and those that add-ons' manifests bind their own accounts to.
func systemRoles() []*rbacv1.ClusterRole {
	rule := authz.Rule
	events := rbacv1.PolicyRule{Verbs: []string{"create", "patch", "update"}, APIGroups: []string{"", "events.k8s.io"}, Resources: []string{"events"}}
	reviewTokens, reviewAccess := rule("create", "authentication.k8s.io", "tokenreviews"), rule("create", "authorization.k8s.io", "subjectaccessreviews")
	roles := []*rbacv1.ClusterRole{
		role("system:basic-user", rule("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
			rule("create", "authentication.k8s.io", "selfsubjectreviews")),
		role("system:discovery", urls("get", "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/")),
		role("system:public-info-viewer", urls("get", "/healthz /livez /readyz /version /version/")),
		role("system:monitoring", urls("get", "/healthz /healthz/* /livez /livez/* /metrics /metrics/slis /readyz /readyz/*"), rule("get", "", "nodes/metrics")),
		role("system:service-account-issuer-discovery",
			urls("get", "/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/")),
		role("system:coracle:settings-viewer", urls("get", "/coracle/settings")),
		// One client acts for all simulated nodes, so the Node authorizer cannot tell for which.
		role("system:coracle:simulated-nodes", events, rule("create delete patch update "+read, "", "nodes nodes/status"),
			rule("delete "+read, "", "pods"), rule("patch update", "", "pods/status"), rule("create get update", "coordination.k8s.io", "leases"),
			rule(read, "", "configmaps persistentvolumeclaims persistentvolumes secrets services")),
		role("system:auth-delegator", reviewTokens, reviewAccess),
		role("system:heapster", rule(read, "", "events namespaces nodes pods"), rule(read, "extensions", "deployments")),
		role("system:kube-aggregator", rule(read, "", "endpoints services")),
		role("system:kube-dns", rule("list watch", "", "endpoints services")),
		role("system:kubelet-api-admin", rule(read, "", "nodes"), rule("proxy", "", "nodes"),
			rule("*", "", "nodes/log nodes/metrics nodes/proxy nodes/stats"), rule("*", "", "nodes/configz nodes/healthz nodes/pods")),
		role("system:node-bootstrapper", rule("create "+read, "certificates.k8s.io", "certificatesigningrequests")),
		role("system:node-problem-detector", rule("get", "", "nodes"), rule("patch", "", "nodes/status"), events),
		role("system:node-proxier", rule("list watch", "", "endpoints services"), rule(read, "", "nodes"), events,
			rule("list watch", "networking.k8s.io", "servicecidrs"), rule("list watch", "discovery.k8s.io", "endpointslices")),
		role("system:persistent-volume-provisioner", rule("create delete "+read, "", "persistentvolumes"),
			rule("get list update watch", "", "persistentvolumeclaims"), rule(read, "storage.k8s.io", "storageclasses"), rule("watch", "", "events"), events),
		role("system:volume-scheduler", rule("get list patch update watch", "", "persistentvolumes persistentvolumeclaims"),
			rule(read, "storage.k8s.io", "storageclasses")),
		role("system:kube-scheduler", events, reviewTokens, reviewAccess,
			rule("create", "coordination.k8s.io", "leases"), rule("get list update watch", "coordination.k8s.io", "leases", "kube-scheduler"),
			rule(read, "", "namespaces nodes persistentvolumeclaims persistentvolumes replicationcontrollers services"),
			rule("delete "+read, "", "pods"), rule("create", "", "bindings pods/binding"),
			rule("patch update", "", "pods/status"), rule("update", "", "pods/finalizers"),
			rule(read, "apps", "replicasets statefulsets"), rule(read, "policy", "poddisruptionbudgets"),
			rule(read, "storage.k8s.io", "csidrivers csinodes csistoragecapacities volumeattachments"),
			rule(read, "resource.k8s.io", "deviceclasses resourceslices"),
			rule("get list patch update watch", "resource.k8s.io", "resourceclaims resourceclaims/status")),
	}
	for _, signer := range strings.Fields("kube-apiserver-client kube-apiserver-client-kubelet kubelet-serving legacy-unknown") {
		roles = append(roles, role("system:certificates.k8s.io:"+signer+"-approver", rule("approve", "certificates.k8s.io", "signers", "kubernetes.io/"+signer)))
	}
	return roles
}
