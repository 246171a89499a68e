package admit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/pki"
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
		case "certificatesigningrequests.certificates.k8s.io":
			return forbid(r, node.requestCertificate(r))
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
	if _, joined := enrol.NodeUID(r.GetUserInfo()); joined && r.GetOperation() == admission.Create {
		return fmt.Errorf("node %q is made by the server when its machine joins", n.name)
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
	if !slices.Equal(node.Finalizers, old.Finalizers) {
		return fmt.Errorf("node %q is not allowed to modify finalizers", n.name)
	}
	var refused []string
	for key := range labels.Merge(node.Labels, old.Labels) {
		value, has := node.Labels[key]
		if oldValue, had := old.Labels[key]; (has != had || value != oldValue) && enrol.ReservedLabel(key) {
			refused = append(refused, key)
		}
	}
	if slices.Sort(refused); len(refused) > 0 {
		return fmt.Errorf("is not allowed to modify labels: %s", strings.Join(refused, ", "))
	}
	return n.keepEnrolment(node, old)
}

// keepEnrolment holds a joined machine to what the server gave it. With another's
// address or host name it would get that one's traffic or volumes.
func (n restrictedNode) keepEnrolment(node, old *corev1.Node) error {
	for _, key := range []string{enrol.MachineAnnotation, enrol.AddressAnnotation} {
		if node.Annotations[key] != old.Annotations[key] {
			return fmt.Errorf("node %q is not allowed to modify the annotation %s", n.name, key)
		}
	}
	certified, joined := old.Annotations[enrol.AddressAnnotation]
	if !joined {
		return nil
	}
	if node.Labels[corev1.LabelHostname] != old.Labels[corev1.LabelHostname] {
		return fmt.Errorf("is not allowed to modify labels: %s", corev1.LabelHostname)
	}
	for _, address := range node.Status.Addresses {
		own := address.Address == certified || address == corev1.NodeAddress{Type: corev1.NodeHostName, Address: n.name}
		if !own && !slices.Contains(old.Status.Addresses, address) {
			return fmt.Errorf("node %q joined with the address %s and cannot report %s; join again to change it", n.name, certified, address.Address)
		}
	}
	return nil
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
	case len(refs.ConfigMaps)+len(refs.Claims)+len(refs.Secrets)+len(refs.PullSecrets) > 0:
		return fmt.Errorf("node %q can not create pods that reference secrets, configmaps or persistentvolumeclaims", n.name)
	case pod.Spec.ServiceAccountName != "":
		return fmt.Errorf("node %q can not create pods that reference a service account", n.name)
	case len(pod.OwnerReferences) != 1 || pod.OwnerReferences[0].Kind != "Node" || pod.OwnerReferences[0].Name != n.name:
		return fmt.Errorf("node %q can only create pods with a single owner reference set to itself", n.name)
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

func (n restrictedNode) requestCertificate(r request) error {
	csr, ok := r.GetObject().(*certificatesv1.CertificateSigningRequest)
	if !ok {
		return nil
	}
	parsed, err := pki.ParseRequest(csr.Spec.Request)
	if err == nil && parsed.Subject.CommonName != r.GetUserInfo().GetName() {
		err = fmt.Errorf("can only create a node CSR with CN=%s", r.GetUserInfo().GetName())
	}
	return err
}

func (n restrictedNode) ownPod(ctx context.Context, namespace, name string) (*corev1.Pod, bool) {
	pod, err := n.client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	return pod, err == nil && pod.Spec.NodeName == n.name
}
