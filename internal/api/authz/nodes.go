package authz

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/podrefs"
)

const podsByNode = "authz:node"

// NodeName returns the node that a user is, if it is one.
func NodeName(who user.Info) (string, bool) {
	if who == nil || !slices.Contains(who.GetGroups(), user.NodesGroup) {
		return "", false
	}
	name, ok := strings.CutPrefix(who.GetName(), "system:node:")
	return name, ok && name != ""
}

// Nodes lets a node read what its own pods need. The NodeRestriction admission
// plugin confines its writes, since that takes a look at the object.
type Nodes struct {
	client kubernetes.Interface
	pods   cache.Indexer
	nodes  corelisters.NodeLister
	// always is what any node may ask for.
	always []rbacv1.PolicyRule
}

// NewNodes reads pods from the factory's cache.
func NewNodes(client kubernetes.Interface, factory informers.SharedInformerFactory) (*Nodes, error) {
	pods := factory.Core().V1().Pods().Informer()
	err := pods.AddIndexers(cache.Indexers{podsByNode: func(pod any) ([]string, error) {
		return []string{pod.(*corev1.Pod).Spec.NodeName}, nil
	}})
	return &Nodes{client: client, pods: pods.GetIndexer(), nodes: factory.Core().V1().Nodes().Lister(), always: nodeRules()}, err
}

// nodeRules cover the work of upstream's kubelet, kube-proxy and DNS server: an agent does all three.
// It reads every Node for the routes to the others' pods.
func nodeRules() []rbacv1.PolicyRule {
	const read = "get list watch"
	return []rbacv1.PolicyRule{
		Rule("create", "authentication.k8s.io", "tokenreviews"),
		Rule("create", "authorization.k8s.io", "subjectaccessreviews localsubjectaccessreviews"),
		Rule(read, "", "nodes services endpoints"),
		Rule(read, "discovery.k8s.io", "endpointslices"),
		Rule(read, "node.k8s.io", "runtimeclasses"),
		Rule(read, "storage.k8s.io", "csidrivers"),
		Rule(read+" create", "certificates.k8s.io", "certificatesigningrequests"),
		Rule("create update patch", "", "nodes nodes/status events"),
		Rule("create update patch", "events.k8s.io", "events"),
		Rule("create delete", "", "pods"),
		Rule("update patch", "", "pods/status"),
		Rule("create", "", "pods/eviction"),
	}
}

// Authorize implements authorizer.UnconditionalAuthorizer.
func (n *Nodes) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	node, ok := NodeName(request.GetUser())
	if !ok {
		return authorizer.DecisionNoOpinion, "", nil
	}
	if gone, err := n.removed(ctx, node, request.GetUser()); err != nil {
		return authorizer.DecisionNoOpinion, "", err
	} else if gone {
		return authorizer.DecisionDeny, fmt.Sprintf("node %q %s", node, enrol.RemovedMessage), nil
	}
	if !request.IsResourceRequest() {
		return authorizer.DecisionNoOpinion, "", nil
	}
	if request.GetAPIGroup() == "coordination.k8s.io" && request.GetResource() == "leases" {
		return ownLease(request, node)
	}
	if anyAllows(n.always, request) || listsOwnPods(request, node) || readsSettings(request) {
		return authorizer.DecisionAllow, "", nil
	}
	needs, namespace := relation(request), request.GetNamespace()
	if request.GetAPIGroup() == "" && request.GetResource() == "persistentvolumes" && request.IsReadOnly() && request.GetName() != "" {
		needs, namespace = n.mounts(ctx, request.GetName())
	}
	if needs == nil {
		return authorizer.DecisionNoOpinion, "", nil
	}
	related, err := n.anyPod(ctx, node, namespace, needs)
	if related {
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionNoOpinion, fmt.Sprintf("no relationship found between node '%s' and this object", node), err
}

// removed says whether a joined machine's Node has been deleted, which revokes its certificates.
func (n *Nodes) removed(ctx context.Context, name string, who user.Info) (bool, error) {
	uid, joined := enrol.NodeUID(who)
	if !joined {
		return false, nil
	}
	node, err := n.nodes.Get(name)
	if err != nil || node.UID != uid { // the cache may not have it yet
		node, err = n.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return err == nil && (node.UID != uid || node.DeletionTimestamp != nil), err
}

// ownLease leaves the name of a new Lease to admission, since the request has none.
func ownLease(request authorizer.Attributes, node string) (authorizer.Decision, string, error) {
	switch verb := request.GetVerb(); {
	case request.GetNamespace() != corev1.NamespaceNodeLease:
		return authorizer.DecisionNoOpinion, fmt.Sprintf("can only access leases in the %q system namespace", corev1.NamespaceNodeLease), nil
	case !slices.Contains([]string{"get", "create", "update", "patch", "delete"}, verb):
		return authorizer.DecisionNoOpinion, "can only get, create, update, patch, or delete a node lease", nil
	case verb != "create" && request.GetName() != node:
		return authorizer.DecisionNoOpinion, "can only access node lease with the same name as the requesting node", nil
	}
	return authorizer.DecisionAllow, "", nil
}

// mounts returns the test of whether a pod uses a volume, and the namespace of the pods that could.
func (n *Nodes) mounts(ctx context.Context, name string) (needs func(*corev1.Pod) bool, namespace string) {
	volume, err := n.client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if err != nil || volume.Spec.ClaimRef == nil {
		return func(*corev1.Pod) bool { return false }, ""
	}
	claim := volume.Spec.ClaimRef
	return func(pod *corev1.Pod) bool { return slices.Contains(podrefs.Of(pod).Claims, claim.Name) }, claim.Namespace
}

// readsSettings covers the ConfigMaps that configure groups of nodes.
func readsSettings(request authorizer.Attributes) bool {
	return request.IsReadOnly() && request.GetAPIGroup() == "" && request.GetResource() == "configmaps" &&
		(request.GetNamespace() == "openshift-node" || request.GetNamespace() == metav1.NamespaceSystem && request.GetName() == "node-settings")
}

func listsOwnPods(request authorizer.Attributes, node string) bool {
	if request.GetAPIGroup() != "" || request.GetResource() != "pods" || request.GetVerb() != "list" && request.GetVerb() != "watch" {
		return false
	}
	selector, _ := request.GetFieldSelector() // one that cannot be parsed selects everything
	return slices.ContainsFunc(selector, func(r fields.Requirement) bool {
		return r.Field == "spec.nodeName" && r.Operator != selection.NotEquals && r.Value == node
	})
}

// relation returns the test of whether a pod justifies a request, or nil if none could.
func relation(request authorizer.Attributes) func(*corev1.Pod) bool {
	name, resource := request.GetName(), request.GetResource()
	switch {
	case name == "" || request.GetAPIGroup() != "":
		return nil
	case resource == "serviceaccounts" && (request.GetSubresource() == "token" || request.GetVerb() == "get"):
		return func(pod *corev1.Pod) bool { return pod.Spec.ServiceAccountName == name }
	case !request.IsReadOnly() || request.GetSubresource() != "":
		return nil
	case resource == "pods":
		return func(pod *corev1.Pod) bool { return pod.Name == name }
	case resource == "configmaps":
		return func(pod *corev1.Pod) bool { return slices.Contains(podrefs.Of(pod).ConfigMaps, name) }
	case resource == "persistentvolumeclaims":
		return func(pod *corev1.Pod) bool { return slices.Contains(podrefs.Of(pod).Claims, name) }
	case resource == "secrets":
		return func(pod *corev1.Pod) bool {
			refs := podrefs.Of(pod)
			return slices.Contains(refs.Secrets, name) || slices.Contains(refs.PullSecrets, name)
		}
	}
	return nil
}

// anyPod asks the store before it says no, because a node may hear of a new pod before this cache does.
func (n *Nodes) anyPod(ctx context.Context, node, namespace string, needs func(*corev1.Pod) bool) (bool, error) {
	cached, err := n.pods.ByIndex(podsByNode, node)
	if err != nil || namespace == "" {
		return false, err
	}
	for _, obj := range cached {
		if pod := obj.(*corev1.Pod); pod.Namespace == namespace && needs(pod) {
			return true, nil
		}
	}
	stored, err := n.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
	})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(stored.Items, func(pod corev1.Pod) bool { return needs(&pod) }), nil
}
