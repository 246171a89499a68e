package admit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/podrefs"
)

// nodeRestriction confines a node's writes to itself, its lease and its own pods.
func nodeRestriction(client kubernetes.Interface) plugin {
	return plugin{validate: []handler{func(ctx context.Context, r request) error {
		name, ok := authz.NodeName(r.GetUserInfo())
		if !ok {
			return nil
		}
		node := restrictedNode{name, client}
		switch r.GetResource().GroupResource().String() {
		case "nodes":
			return forbid(r, node.writeNode(r))
		case "pods":
			return forbid(r, node.writePod(ctx, r))
		case "serviceaccounts":
			return forbid(r, node.requestToken(ctx, r))
		case "leases.coordination.k8s.io":
			if r.GetName() != name {
				return forbid(r, errors.New("can only access node lease with the same name as the requesting node"))
			}
		}
		return nil
	}}}
}

type restrictedNode struct {
	name   string
	client kubernetes.Interface
}

func (n restrictedNode) writeNode(r request) error {
	if r.GetName() != n.name {
		return fmt.Errorf("node %q is not allowed to modify node %q", n.name, r.GetName())
	}
	if r.GetOperation() != admission.Update {
		return nil
	}
	node, old := r.GetObject().(*corev1.Node), r.GetOldObject().(*corev1.Node)
	if !equality.Semantic.DeepEqual(node.Spec.Taints, old.Spec.Taints) {
		return fmt.Errorf("node %q is not allowed to modify taints", n.name)
	}
	if !equality.Semantic.DeepEqual(node.OwnerReferences, old.OwnerReferences) {
		return fmt.Errorf("node %q is not allowed to modify ownerReferences", n.name)
	}
	var refused []string
	for key := range labels.Merge(node.Labels, old.Labels) {
		value, has := node.Labels[key]
		if oldValue, had := old.Labels[key]; (has != had || value != oldValue) && reservedLabel(key) {
			refused = append(refused, key)
		}
	}
	if slices.Sort(refused); len(refused) > 0 {
		return fmt.Errorf("is not allowed to modify labels: %s", strings.Join(refused, ", "))
	}
	return nil
}

// reservedLabel says whether a label is Kubernetes' own, and not one by which a node describes itself.
func reservedLabel(key string) bool {
	prefix, _, found := strings.Cut(key, "/")
	under := func(domain string) bool { return found && (prefix == domain || strings.HasSuffix(prefix, "."+domain)) }
	return (under("kubernetes.io") || under("k8s.io")) && !kubeletapis.IsKubeletLabel(key)
}

func (n restrictedNode) writePod(ctx context.Context, r request) error {
	pod, _ := r.GetObject().(*corev1.Pod)
	old, _ := r.GetOldObject().(*corev1.Pod)
	switch {
	case r.GetSubresource() == "eviction":
		if _, own := n.ownPod(ctx, r.GetNamespace(), r.GetName()); !own {
			return fmt.Errorf("node %s can only evict pods with spec.nodeName set to itself", n.name)
		}
	case r.GetOperation() == admission.Delete && old != nil && old.Spec.NodeName != n.name:
		return fmt.Errorf("node %q can only delete pods with spec.nodeName set to itself", n.name)
	case r.GetOperation() == admission.Update && old.Spec.NodeName != n.name:
		return fmt.Errorf("node %q can only update pod status for pods with spec.nodeName set to itself", n.name)
	case r.GetOperation() == admission.Update && !maps.Equal(pod.Labels, old.Labels):
		return fmt.Errorf("node %q cannot update labels through pod status", n.name)
	case r.GetOperation() == admission.Create && pod != nil:
		return n.createMirror(pod)
	}
	return nil
}

func (n restrictedNode) createMirror(pod *corev1.Pod) error {
	refs := podrefs.Of(pod)
	switch {
	case !isMirror(pod):
		return fmt.Errorf("pod does not have %q annotation, node %q can only create mirror pods", corev1.MirrorPodAnnotationKey, n.name)
	case pod.Spec.NodeName != n.name:
		return fmt.Errorf("node %q can only create pods with spec.nodeName set to itself", n.name)
	case len(refs.ConfigMaps)+len(refs.Claims) > 0:
		return fmt.Errorf("node %q can not create pods that reference configmaps or persistentvolumeclaims", n.name)
	}
	return nil
}

func (n restrictedNode) requestToken(ctx context.Context, r request) error {
	asked, ok := r.GetObject().(*authenticationv1.TokenRequest)
	if !ok {
		return nil
	}
	ref := asked.Spec.BoundObjectRef
	if ref == nil || ref.Kind != "Pod" || ref.UID == "" {
		return errors.New("node requested token not bound to a pod")
	}
	if pod, own := n.ownPod(ctx, r.GetNamespace(), ref.Name); !own || pod.UID != ref.UID {
		return errors.New("node requested token bound to a pod scheduled on a different node")
	}
	return nil
}

func (n restrictedNode) ownPod(ctx context.Context, namespace, name string) (*corev1.Pod, bool) {
	pod, err := n.client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	return pod, err == nil && pod.Spec.NodeName == n.name
}
